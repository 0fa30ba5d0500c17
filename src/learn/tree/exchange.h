#pragma once

// How workers find a batch's splits together, unless their devices have a faster way (NCCL). They
// reduce-scatter the histograms by column, each searches only its own columns, and they compare
// their best splits. That sends half the bytes of an allreduce, and divides the search.

#include <span>
#include <vector>

#include "base/range.h"
#include "collective/group.h"
#include "collective/scatter_stream.h"
#include "learn/device.h"

namespace treering {

// Reduce-scatters a batch's histograms in one collective, while they are still being built. A
// worker owns the same columns throughout a generation, so it has the parents' sums to subtract
// from.
class HistogramExchange {
 public:
  HistogramExchange(Group& group, const BinLayout& layout,
                    std::span<GradientSum* const> histograms);

  Range own_columns() const { return own_columns_; }

  // Marks slots as ready to send. Any thread may call it, once for each slot, and must not touch
  // those slots afterwards.
  void built(std::size_t histogram, Range slots) { stream_.ready(histogram, slots); }

  // Waits for the sums. They are valid in `own_columns`; the other columns hold garbage.
  void finish() { stream_.finish(); }

 private:
  std::vector<IntegerPair*> buffers_;
  Range own_columns_;
  ScatterStream stream_;
};

// Collective. Replaces each split with the best that any worker found.
void keep_best_splits(Group& group, std::span<Split> splits, std::size_t max_categories);

// Returns the most categories that a split can list.
std::size_t max_listed_categories(const BinLayout& layout, const SplitRule& rule);

}  // namespace treering
