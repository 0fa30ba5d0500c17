#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/fixed_point.h"
#include "binning/bin_layout.h"
#include "collective/group.h"
#include "dataset/dataset.h"
#include "learn/device_factory.h"
#include "learn/metrics/scored_sets.h"
#include "learn/tree/split_rule.h"
#include "model/model.h"

namespace treering {

class RoundGrower;

struct Split {
  Candidate candidate;
  std::vector<std::uint16_t> categories;  // those that go right, in any order
};

struct NodeSearch {
  std::uint32_t node = 0;
  std::uint32_t histogram = 0;  // which of the device's histograms is the node's
  GradientSum total;
  bool wanted = true;                     // false if it is built only for its sibling's sake
  std::span<const std::uint8_t> allowed;  // for each column; empty if all are
  WeightLimits limits;
};

struct HistogramTask {
  NodeSearch built;  // summed from its rows
  // The sibling. Its histogram holds the parent's, until `built` is subtracted from it.
  std::optional<NodeSearch> derived;
};

// What a round's gradients depend on, besides the margins and the parameters.
struct GradientInputs {
  std::vector<Spread> spreads;  // see Loss
  double query_scale = 1;       // makes the weights of all workers' queries 1 on average
  RandomKey pairs{0};           // draws the pairs of rows in a query
};

// Each is output by output, on the host or on a GPU. A negative hessian counts as 0.
struct CustomGradients {
  SharedValues gradients;
  SharedValues hessians;
};

// Holds one worker's rows, margins, gradients and histograms, and does all work that grows with
// them. The host sees only a few numbers for each node. Results must be the same bits on every
// device. Calls that take a Group are collective, and cover all workers' rows.
class Device {
 public:
  virtual ~Device() = default;

  virtual ScoredSets& scored_sets() = 0;

  // Null unless the devices of all ranks can grow the next round by themselves, within the budget
  // that they agreed on. Otherwise the host guides them with the calls below.
  virtual RoundGrower* round_grower(const HistogramBudget& /*agreed*/, const Group& /*group*/) {
    return nullptr;
  }

  // Sets each set's margins to its own base margins or, if it has none, to each output's.
  virtual void reset_margins(std::span<const float> base_margins) = 0;

  // Starts a round. Returns each output's largest magnitudes, which are infinite if any value is
  // not finite.
  virtual std::vector<GradientPair> compute_gradients(const GradientInputs& inputs,
                                                      Group& group) = 0;

  // A copy of the training rows' margins, output by output. If those rows were given on a GPU, and
  // are trained on one, the copy is on their GPU.
  virtual SharedValues training_margins() = 0;

  // Starts a round with a custom objective's gradients. Returns as `compute_gradients` does, but
  // for this worker's rows alone.
  virtual std::vector<GradientPair> take_gradients(const CustomGradients& given) = 0;

  // Fixes the rows and each output's scale for the next trees, and returns each output's sum.
  virtual std::vector<GradientSum> sum_gradients(const RowSample& sample,
                                                 std::span<const GradientScale> scales,
                                                 Group& group) = 0;

  // Puts all rows into the root. No node will be allowed a column whose entry in `columns` is 0, so
  // those need no sums. It is empty if all may be used, and lasts as long as the tree grows.
  virtual void start_tree(std::uint32_t output, std::span<const std::uint8_t> columns) = 0;

  // Makes one sum of histograms for the whole batch. Returns two splits for each task: the best of
  // `built`, and then that of `derived`.
  virtual std::vector<Split> find_splits(std::span<const HistogramTask> batch,
                                         const SplitRule& rule, Group& group) = 0;

  // Moves the rows of nodes that have just been split into their children.
  virtual void split_rows(const Tree& tree, std::span<const std::uint32_t> nodes) = 0;

  // Adds the tree's leaves to the margins of all sets.
  virtual void finish_tree(const Tree& tree) = 0;
};

}  // namespace treering
