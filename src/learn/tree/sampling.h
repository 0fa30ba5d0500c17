#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "binning/bin_layout.h"
#include "learn/tree/random_draws.h"

namespace treering {

// A nonzero entry means that the column may be used. An empty mask allows all columns.
using ColumnMask = std::vector<std::uint8_t>;

// A set of columns, as both a mask and a list. If both are empty, the set has all columns.
struct ColumnSet {
  ColumnMask mask;
  std::vector<std::uint32_t> columns;  // ascending

  static ColumnSet of(ColumnMask mask);
};

// Samples columns for colsample_*, and reuses its scratch memory between calls.
class ColumnSampler {
 public:
  explicit ColumnSampler(const BinLayout& layout) : layout_(layout) {}

  ColumnSet sample(const ColumnSet& from, float fraction, RandomKey key);
  // Unlike `sample`, this fills in an entry for every column even if all are chosen.
  void sample_mask(const ColumnSet& from, float fraction, RandomKey key, ColumnMask& chosen);

 private:
  const BinLayout& layout_;
  std::vector<std::uint64_t> draws_;
  std::vector<std::uint64_t> in_bucket_;
};

// Returns `fraction` of the allowed columns, and at least one: those with the lowest draws.
ColumnMask sample_columns(const BinLayout& layout, const ColumnMask& allowed, float fraction,
                          RandomKey key);

}  // namespace treering
