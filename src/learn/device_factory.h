#pragma once

#include <functional>
#include <memory>
#include <span>

#include "data/bin_layout.h"
#include "data/dataset.h"
#include "learn/histogram_limits.h"
#include "learn/params.h"

namespace treering {

class Device;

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
};

using DeviceFactory = std::function<std::unique_ptr<Device>(const DeviceSetup&)>;

}  // namespace treering
