#pragma once

// How devices without a faster way share a batch: reduce-scatter the histograms by column, search
// only their own columns, and compare the winners. That halves the bytes of an allreduce, and
// divides the search among the workers.

#include <span>
#include <vector>

#include "base/buffer.h"
#include "base/threads.h"
#include "collective/group.h"
#include "learn/device.h"

namespace treering {

// Sums the histograms over all workers, for the columns that it returns. Other slots keep this
// worker's own sums. One collective.
Range sum_own_columns(Group& group, const BinLayout& layout,
                      std::span<GradientSum* const> histograms, Buffer<GradientSum>& wire,
                      ThreadPool& pool);

// Replaces each split with the best that any worker found. One collective.
void keep_best_splits(Group& group, std::span<Split> splits, std::size_t max_categories);

// The most categories that a split can list.
std::size_t max_listed_categories(const BinLayout& layout, const SplitRule& rule);

}  // namespace treering
