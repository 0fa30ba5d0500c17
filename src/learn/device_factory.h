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

// What a Device is made from. The referenced objects outlive it, except for the training set's raw
// values: those are freed once the device exists, so it must bin or copy them at once.
struct DeviceSetup {
  const TrainingData& data;
  const BinLayout& layout;
  const Params& params;
  std::size_t outputs;
  HistogramLimits histograms;
  std::span<const std::int8_t> directions;  // monotone constraints, by column
  std::span<const SetTotals> totals;        // by set
  std::size_t first_scored_set;             // every round scores this set and all later ones
  HistogramBudget budget;                   // the budget that `histograms` was computed from
  Timeline* timeline;                       // null if the phases are not being timed
  bool rows_have_moved = false;             // so that bins from earlier trainings do not apply
};

// Creates the Device for one Trainer, and does the device's work that comes before it. The methods
// are called in the order below, and none is collective. `make_sorter` is skipped if the cuts come
// from a peer or a checkpoint.
//
// The factory may cache the training set's values between calls, so every call must get the same
// data until `make_device` or `drop_rows`.
class DeviceFactory {
 public:
  virtual ~DeviceFactory() = default;

  // Returns a sorter for the training set. The caller destroys it before the next call.
  virtual std::unique_ptr<ColumnSorter> make_sorter(const TrainingData& data,
                                                    double weight_scale) = 0;

  virtual HistogramBudget histogram_budget(const TrainingData& data, const BinLayout& layout,
                                           std::size_t outputs) = 0;

  virtual std::unique_ptr<Device> make_device(const DeviceSetup& setup) = 0;

  // Tells the factory that the data is about to be freed, whether or not a device was made from it.
  virtual void drop_rows() {}
};

}  // namespace treering
