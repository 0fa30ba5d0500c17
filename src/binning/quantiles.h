#pragma once

// Finds bin edges from the multiset of (value, weight) over all workers, and from nothing else.
//
// Each worker sorts its values. Together they cut the range of values into buckets, and cut again
// those that hold too much weight. Only each bucket's weight and extremes are ever sent. In the end
// a feature has a bucket for each distinct value if there are at most `max_bin`, and else more than
// `max_bin` buckets, each a single value or much lighter than a bin.

#include <cstddef>
#include <span>

#include "binning/buckets.h"
#include "collective/group.h"

namespace treering {

// The buckets of some features, kept on the device that holds this worker's sorted values. Every
// kind of device proposes the same parts in the same order, so they can be mixed in a job.
class Refinement {
 public:
  virtual ~Refinement() = default;

  // Works out this worker's share of the next parts, and returns whether there are any. The first
  // call makes one part of each whole feature. Later calls make kPartsOfBucket parts of each bucket
  // that must be cut.
  virtual bool propose() = 0;

  // The proposed parts in host memory, where other workers' shares can be joined to them.
  virtual std::span<Bucket> parts() = 0;

  // Replaces the buckets that were cut by those of their parts that are not empty.
  virtual void adopt() = 0;

  // Calls CutChooser::write for each feature.
  virtual void choose_cuts(std::int64_t total_weight, std::span<Column> columns,
                           std::span<float> cuts) = 0;
};

// Collective. Cuts buckets until none must be cut.
void refine_buckets(Group& group, Refinement& refinement);

}  // namespace treering
