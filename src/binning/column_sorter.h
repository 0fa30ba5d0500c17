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
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/index_set.h"
#include "base/range.h"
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

// Does all the work of finding cuts that grows with one worker's rows, on the device that will
// train on them. It sorts the values of a few features at a time. The methods are called in the
// order below, and none is collective.
class ColumnSorter {
 public:
  virtual ~ColumnSorter() = default;

  // Sets the bit of each feature that has a value.
  virtual void mark_features(std::span<std::uint64_t> seen) = 0;

  // Returns how many values of each feature are present. Later calls refer to a feature by its
  // place, which is its index in `features`. That set must contain every feature that has a value,
  // and must outlive those calls.
  virtual std::vector<std::uint64_t> count_values(const IndexSet& features) = 0;

  // Raises the count of each categorical feature in the range to its highest code plus one. Here
  // the range and `counts` are indexed by feature, not by place.
  virtual void count_categories(Range features, std::span<std::uint32_t> counts) = 0;

  // Returns the weight of all this worker's rows, in the fixed-point unit of Bucket::weight.
  virtual std::int64_t total_weight() = 0;

  // Returns how many of the leading `places` fit in memory to be sorted at once: at least one.
  virtual std::size_t places_that_fit(std::span<const std::uint32_t> places) = 0;

  // Sorts the values of `places`, which must ascend, and discards those of the previous call.
  virtual void sort(std::span<const std::uint32_t> places) = 0;

  // Starts refining a range of the places that were last sorted. The caller destroys the result
  // before the next call.
  virtual std::unique_ptr<Refinement> refinement(Range sorted, std::uint32_t max_bin) = 0;
};

}  // namespace treering
