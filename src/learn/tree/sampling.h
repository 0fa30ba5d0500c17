#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "binning/bin_layout.h"
#include "learn/tree/random_draws.h"

namespace treering {

// For each column, whether it may be used. Empty if all may.
using ColumnMask = std::vector<std::uint8_t>;

// Some columns, both as a mask and as a list. Both are empty for all columns.
struct ColumnSet {
  ColumnMask mask;
  std::vector<std::uint32_t> columns;  // ascending

  static ColumnSet of(ColumnMask mask);
};

// Draws a fraction of some columns, and keeps its working memory from one draw to the next.
class ColumnSampler {
 public:
  explicit ColumnSampler(const BinLayout& layout) : layout_(layout) {}

  ColumnSet sample(const ColumnSet& from, float fraction, RandomKey key);
  // Fills a mask that has an entry for every column, even if all are chosen.
  void sample_mask(const ColumnSet& from, float fraction, RandomKey key, ColumnMask& chosen);

 private:
  const BinLayout& layout_;
  std::vector<std::uint64_t> draws_;
  std::vector<std::uint64_t> in_bucket_;
};

// That fraction of the allowed columns, and at least one: those whose features draw lowest.
ColumnMask sample_columns(const BinLayout& layout, const ColumnMask& allowed, float fraction,
                          RandomKey key);

}  // namespace treering
