#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/index_set.h"
#include "base/range.h"
#include "binning/quantiles.h"

namespace treering {

// Does all work of finding bins that grows with one worker's rows, on the device that will train on
// them. It turns the rows into sorted columns, a few features at a time. The calls come in this
// order, and none is collective.
class ColumnSorter {
 public:
  virtual ~ColumnSorter() = default;

  // Sets the bit of each feature that has a value.
  virtual void mark_features(std::span<std::uint64_t> seen) = 0;

  // How many values of each feature are present. From here on, features are called by their places
  // in this set, which must have all that are present and must outlive the later calls.
  virtual std::vector<std::uint64_t> count_values(const IndexSet& features) = 0;

  // Raises the count of each categorical feature in a range to one more than its highest code.
  // The range and the counts are by feature, and not by place.
  virtual void count_categories(Range features, std::span<std::uint32_t> counts) = 0;

  // The weight of all this worker's rows, in the units of a bucket's weight.
  virtual std::int64_t total_weight() = 0;

  // How many of these places, from the first on, there is room to sort at once. At least one.
  virtual std::size_t places_that_fit(std::span<const std::uint32_t> places) = 0;

  // For places in ascending order. It replaces what was sorted before.
  virtual void sort(std::span<const std::uint32_t> places) = 0;

  // For a range of the places that were last sorted. The result must go before the next call.
  virtual std::unique_ptr<Refinement> refinement(Range sorted, std::uint32_t max_bin) = 0;
};

}  // namespace treering
