#pragma once

// How devices without a faster way share a batch: reduce-scatter the histograms by column, search
// only their own columns, and compare the winners. That halves the bytes of an allreduce, and
// divides the search among the workers.

#include <span>
#include <vector>

#include "base/range.h"
#include "collective/group.h"
#include "collective/scatter_stream.h"
#include "learn/device.h"

namespace treering {

// Sums a batch's histograms over all workers, while they are being built. One collective. A worker
// has the same columns in every batch of a generation, so that it can subtract.
class HistogramExchange {
 public:
  HistogramExchange(Group& group, const BinLayout& layout,
                    std::span<GradientSum* const> histograms);

  Range own_columns() const { return own_columns_; }

  // From any thread, once for each slot. Then the slots are no longer the caller's to touch.
  void built(std::size_t histogram, Range slots) { stream_.ready(histogram, slots); }

  // Afterwards the own columns hold the sums, and the others nothing of use.
  void finish() { stream_.finish(); }

 private:
  std::vector<IntegerPair*> buffers_;
  Range own_columns_;
  ScatterStream stream_;
};

// Replaces each split with the best that any worker found. One collective.
void keep_best_splits(Group& group, std::span<Split> splits, std::size_t max_categories);

// The most categories that a split can list.
std::size_t max_listed_categories(const BinLayout& layout, const SplitRule& rule);

}  // namespace treering
