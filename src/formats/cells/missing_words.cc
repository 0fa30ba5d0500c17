#include "formats/cells/missing_words.h"

#include "base/cell_hash.h"
#include "base/rows.h"
#include "formats/cells/category_value.h"
#include "formats/cells/cells.h"

namespace treering {

float missing_word(std::string_view word) {
  constexpr std::uint32_t kPayloads = (1U << 22) - 1;  // those of a quiet NaN, other than 0
  std::uint64_t hash = 0;
  for (const char byte : word) hash = scramble_bits(hash + static_cast<unsigned char>(byte));
  const auto payload = static_cast<std::uint32_t>(hash % kPayloads) + 1;
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(kMissing) | payload);
}

bool reads_as_missing(std::string_view name) {
  float unused = 0;
  const CellKind kind = classify(without_padding(name), unused);
  return kind == CellKind::kEmpty || kind == CellKind::kGap;
}

MissingWordCodes::MissingWordCodes(std::span<const std::string> names) {
  for (std::size_t code = 0; code < names.size(); ++code) {
    if (!reads_as_missing(names[code])) continue;
    const std::string_view word = without_padding(names[code]);
    if (word.empty() && !names[code].empty()) continue;  // many files write "" for missing
    // The first match counts, and a name without padding matches better than one with it.
    codes_.emplace(word == names[code] ? codes_.begin() : codes_.end(),
                   std::bit_cast<std::uint32_t>(missing_word(word)), static_cast<float>(code));
  }
}

}  // namespace treering
