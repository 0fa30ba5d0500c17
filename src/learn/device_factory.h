#pragma once

#include <memory>
#include <span>

#include "binning/bin_layout.h"
#include "dataset/dataset.h"
#include "learn/params/params.h"
#include "learn/tree/histogram_limits.h"

namespace treering {

class ColumnSorter;
class Device;
class Timeline;

// These outlive the device. It must take what it needs of the training set's values at once, since
// they are freed when it has been made.
struct DeviceSetup {
  const TrainingData& data;
  const BinLayout& layout;
  const Params& params;
  std::size_t outputs;
  HistogramLimits histograms;
  std::span<const std::int8_t> directions;  // see Constraints
  std::span<const SetTotals> totals;        // by set
  std::size_t first_scored_set;             // every round scores this set and all later ones
  HistogramBudget budget;                   // from which `histograms` follows
  Timeline* timeline;                       // null if nobody asks where the time goes
};

// Takes one trainer's rows to its device. The calls come in this order, and none is collective.
// A worker that gets the cuts from its peers or from a checkpoint asks for no sorter.
//
// The factory may keep a copy of the training set's values from one call to the next, so all calls
// must be given the same data until `make_device` or `drop_rows`.
class DeviceFactory {
 public:
  virtual ~DeviceFactory() = default;

  // For the training set. The sorter must go before the next call.
  virtual std::unique_ptr<ColumnSorter> make_sorter(const TrainingData& data,
                                                    double weight_scale) = 0;

  virtual HistogramBudget histogram_budget(const TrainingData& data, const BinLayout& layout,
                                           std::size_t outputs) = 0;

  virtual std::unique_ptr<Device> make_device(const DeviceSetup& setup) = 0;

  // The data is about to go away, perhaps before a device was made of it.
  virtual void drop_rows() {}
};

}  // namespace treering
