#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/fixed_point.h"
#include "base/random.h"
#include "collective/group.h"
#include "data/bin_layout.h"
#include "data/dataset.h"
#include "learn/losses.h"
#include "learn/split_rule.h"
#include "model/model.h"

namespace treering {

struct Split {
  Candidate candidate;
  std::vector<std::uint16_t> categories;  // those that go right, in any order
};

// The rows of a round: those for whose global index `key[index].chance(fraction)` holds.
struct RowSample {
  RandomKey key{0};
  float fraction = 1;
};

struct NodeSearch {
  std::uint32_t node = 0;
  std::uint32_t histogram = 0;  // which of the device's histograms is the node's
  GradientSum total;
  bool wanted = true;                     // false if it is built only for its sibling's sake
  std::span<const std::uint8_t> allowed;  // for each column; empty if all are
};

struct HistogramTask {
  NodeSearch built;  // summed from its rows
  // The sibling. Its histogram holds the parent's, until `built` is subtracted from it.
  std::optional<NodeSearch> derived;
};

// Holds one worker's rows, margins, gradients and histograms, and does all work that grows with
// them. The host sees only a few numbers for each node. Results must be the same bits on every
// device. They cover this worker's rows, except for `find_splits`.
class Device {
 public:
  virtual ~Device() = default;

  // Sets all margins of all sets to their output's base margin.
  virtual void reset_margins(std::span<const float> base_margins) = 0;

  // Starts a round. Returns each output's largest magnitudes, which are infinite if any value is
  // not finite.
  virtual std::vector<GradientPair> compute_gradients(const RowSample& sample) = 0;

  // Fixes each output's scale for the round, and returns its sum over the sampled rows.
  virtual std::vector<GradientSum> sum_gradients(std::span<const GradientScale> scales) = 0;

  // Puts all rows into the root.
  virtual void start_tree(std::uint32_t output) = 0;

  // Collective, with one sum of histograms for the whole batch. Returns the best split over all
  // workers' rows: two for each task, that of `built` and then that of `derived`.
  virtual std::vector<Split> find_splits(std::span<const HistogramTask> batch,
                                         const SplitRule& rule, Group& group) = 0;

  // Moves the rows of nodes that have just been split into their children.
  virtual void split_rows(const Tree& tree, std::span<const std::uint32_t> nodes) = 0;

  // Adds the tree's leaves to the margins of all sets.
  virtual void finish_tree(const Tree& tree) = 0;

  // The sum of weight times `row_loss` over a set.
  virtual ExactSum sum_losses(std::size_t set, Metric metric) = 0;

  // A set's predictions, for metrics that rank them.
  virtual std::vector<float> predictions(std::size_t set) = 0;
};

// These outlive the device. It must take what it needs of the training set's values at once, since
// they are freed when it has been made.
struct DeviceSetup {
  const TrainingData& data;
  const BinLayout& layout;
  Objective objective;
  std::size_t outputs;
};

using DeviceFactory = std::function<std::unique_ptr<Device>(const DeviceSetup&)>;

}  // namespace treering
