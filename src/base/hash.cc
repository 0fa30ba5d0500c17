#include "base/hash.h"

#include <fmt/format.h>
#include <sodium.h>
#include <xxhash.h>

#include <array>
#include <bit>
#include <vector>

#include "base/error.h"

namespace treering {

std::uint64_t checksum(std::span<const std::byte> bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string sha256_hex(std::string_view text) {
  std::array<unsigned char, crypto_hash_sha256_BYTES> digest{};
  crypto_hash_sha256(digest.data(), reinterpret_cast<const unsigned char*>(text.data()),
                     text.size());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

void fill_random(std::span<unsigned char> out) {
  if (sodium_init() < 0) fail("cannot start libsodium");
  randombytes_buf(out.data(), out.size());
}

std::uint64_t random_id() {
  std::array<unsigned char, 8> bytes{};
  fill_random(bytes);
  return std::bit_cast<std::uint64_t>(bytes);
}

std::string random_hex(std::size_t bytes) {
  std::vector<unsigned char> random(bytes);
  fill_random(random);
  return fmt::format("{:02x}", fmt::join(random, ""));
}

}  // namespace treering
