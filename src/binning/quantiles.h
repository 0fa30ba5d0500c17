#pragma once

// Exact distributed quantiles. The cuts depend only on the multiset of (value, weight) over all
// workers, and not on the order or sharding of rows, as a sketch's would.
//
// Each worker sorts its values. Together they divide the range of values into buckets, and
// subdivide those that hold too much weight. Only each bucket's weight, minimum and maximum are
// sent. In the end a feature with at most `max_bin` distinct values has a bucket for each. Any
// other has more than `max_bin` buckets, each of which is a single value or much lighter than a
// bin.

#include <cstddef>
#include <span>

#include "binning/buckets.h"

namespace treering {

// The buckets of some features, kept on the device that holds this worker's sorted values. All
// devices propose the same parts in the same order, so one job can mix them.
class Refinement {
 public:
  virtual ~Refinement() = default;

  // Summarises this worker's values in the next step's parts, and returns false if there are none.
  // The first call makes one part for each whole feature. Later calls make kPartsOfBucket parts for
  // each bucket that must be cut.
  virtual bool propose() = 0;

  // Returns the proposed parts in host memory, where the caller merges other workers' into them.
  virtual std::span<Bucket> parts() = 0;

  // Replaces each bucket that was cut with its non-empty parts.
  virtual void adopt() = 0;

  // Calls CutChooser::write for each feature.
  virtual void choose_cuts(std::int64_t total_weight, std::span<Column> columns,
                           std::span<float> cuts) = 0;
};

}  // namespace treering
