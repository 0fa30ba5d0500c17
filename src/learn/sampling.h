#pragma once

#include <cstdint>
#include <vector>

#include "base/random.h"
#include "data/bin_layout.h"

namespace treering {

enum class Purpose : std::uint8_t { kRows, kTreeColumns, kLevelColumns, kNodeColumns };

constexpr RandomKey random_key(std::int64_t seed, std::size_t round, Purpose purpose) {
  return RandomKey(static_cast<std::uint64_t>(seed))[round][static_cast<std::uint64_t>(purpose)];
}

// For each column, whether it may be used. Empty if all may.
using ColumnMask = std::vector<std::uint8_t>;

// That fraction of the allowed columns, and at least one: those whose features draw lowest.
ColumnMask sample_columns(const BinLayout& layout, const ColumnMask& allowed, float fraction,
                          RandomKey key);

}  // namespace treering
