#pragma once

// Finds bin edges from the multiset of (value, weight) over all workers, and from nothing else.
//
// Each worker sorts its values. Together they cut the range of values into buckets, and cut again
// those that hold too much weight. Only each bucket's weight and extremes are ever sent.

#include <cstdint>
#include <span>
#include <vector>

#include "base/threads.h"
#include "collective/group.h"

namespace treering {

// Some of one worker's values of one feature.
struct SortedRun {
  std::span<const std::uint32_t> keys;           // order keys, ascending
  std::span<const std::int64_t> weight_through;  // running totals; empty if all weigh `unit`
  std::int64_t unit = 1;
};

// All of them. How they are shared among runs matters as little as how they are among workers.
using SortedValues = std::vector<SortedRun>;

// The values of all workers between two keys. Both ends are values that occur.
struct Bucket {
  std::int64_t weight = 0;
  std::uint32_t lowest = UINT32_MAX;
  std::uint32_t highest = 0;
};

// Collective. For each feature: a bucket for each distinct value if there are at most `max_bin`,
// and else more than `max_bin` buckets, each a single value or much lighter than a bin.
std::vector<std::vector<Bucket>> refine_buckets(Group& group,
                                                std::span<const SortedValues> features,
                                                std::size_t max_bin, ThreadPool& pool);

// Joins buckets into at most `bins` bins of about equal weight, and returns the first value of each
// bin but the first. A value that outweighs a bin gets one to itself.
std::vector<float> choose_cuts(std::span<const Bucket> buckets, std::size_t bins);

}  // namespace treering
