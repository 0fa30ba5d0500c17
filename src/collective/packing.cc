#include "collective/packing.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/error.h"

namespace treering {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::size_t kGroup = 64;
// In a group's first byte, above two widths less one, of three bits each.
constexpr unsigned kSome = 0x40;
constexpr unsigned kAll = 0x80;

std::uint64_t all_of(std::size_t pairs) { return ~std::uint64_t{0} >> (kGroup - pairs); }

// Its highest bit is the value's sign bit.
std::uint64_t bits_needed(std::int64_t value) {
  const auto bits = static_cast<std::uint64_t>(value);
  return bits ^ (bits << 1);
}

unsigned bytes_for(std::uint64_t bits) {
  return static_cast<unsigned>(std::bit_width(bits | 1U) + 7) / 8;
}

std::byte* pack_group(std::span<const IntegerPair> pairs, std::byte* out) {
  std::uint64_t present = 0;
  std::uint64_t of_first = 0;
  std::uint64_t of_second = 0;
  for (const IntegerPair& pair : pairs) {
    of_first |= bits_needed(pair.first);
    of_second |= bits_needed(pair.second);
  }
  for (std::size_t i = pairs.size(); i-- > 0;)
    present = 2 * present + ((pairs[i].first | pairs[i].second) != 0 ? 1 : 0);
  const unsigned first = bytes_for(of_first);
  const unsigned second = bytes_for(of_second);
  const bool all = present == all_of(pairs.size());
  const unsigned some = present != 0 ? kSome : 0;
  *out++ = static_cast<std::byte>((all ? kAll : some) | (first - 1) << 3 | (second - 1));
  if (!all && present != 0) {
    // With the mask, at least one pair is missing, so `most_packed_bytes` holds.
    std::memcpy(out, &present, sizeof(present));
    out += sizeof(present);
  }
  for (; present != 0; present &= present - 1, out += first + second) {
    const IntegerPair pair = pairs[static_cast<std::size_t>(std::countr_zero(present))];
    std::memcpy(out, &pair.first, sizeof(pair.first));
    std::memcpy(out + first, &pair.second, sizeof(pair.second));
  }
  return out;
}

void add_narrow(std::int64_t& sum, const std::byte* from, unsigned bytes) {
  std::int64_t word = 0;
  std::memcpy(&word, from, sizeof(word));
  const unsigned unused = 64 - 8 * bytes;
  sum = static_cast<std::int64_t>(static_cast<std::uint64_t>(sum) +
                                  static_cast<std::uint64_t>(word << unused >> unused));
}

}  // namespace

std::size_t pack(std::span<const IntegerPair> pairs, std::byte* out) {
  std::byte* end = out;
  for (std::size_t at = 0; at < pairs.size(); at += kGroup)
    end = pack_group(pairs.subspan(at, std::min(kGroup, pairs.size() - at)), end);
  return static_cast<std::size_t>(end - out);
}

std::size_t add_packed(std::span<const std::byte> in, std::span<IntegerPair> pairs) {
  std::size_t used = 0;
  const auto take = [&](std::size_t bytes) {
    if (bytes > in.size() - used) fail("packed sums that end too early");
    return in.data() + std::exchange(used, used + bytes);
  };
  for (std::size_t at = 0; at < pairs.size(); at += kGroup) {
    const auto lead = static_cast<unsigned>(*take(1));
    if ((lead & (kSome | kAll)) == 0) continue;
    std::uint64_t present = ~std::uint64_t{0};
    if ((lead & kAll) == 0) std::memcpy(&present, take(sizeof(present)), sizeof(present));
    present &= all_of(std::min(kGroup, pairs.size() - at));
    const unsigned first = (lead >> 3 & 7) + 1;
    const unsigned second = (lead & 7) + 1;
    const std::byte* from =
        take(static_cast<std::size_t>(std::popcount(present)) * (first + second));
    for (; present != 0; present &= present - 1, from += first + second) {
      IntegerPair& pair = pairs[at + static_cast<std::size_t>(std::countr_zero(present))];
      add_narrow(pair.first, from, first);
      add_narrow(pair.second, from + first, second);
    }
  }
  return used;
}

}  // namespace treering
