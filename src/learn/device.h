#pragma once

// The interface between the boosting loop and the hardware. The host (Trainer and GrowingTree)
// decides which nodes to search and split, and sees only a few numbers for each. A Device holds the
// rows and does all work that grows with them. src/cpu and src/gpu each implement it, and must
// return the same bits, so that one job can mix them.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/fixed_point.h"
#include "binning/bin_values.h"
#include "collective/group.h"
#include "dataset/dataset.h"
#include "learn/device_factory.h"
#include "learn/metrics/scored_sets.h"
#include "learn/tree/constraints.h"
#include "learn/tree/split_rule.h"
#include "model/model.h"

namespace treering {

struct Split {
  Candidate candidate;
  std::vector<std::uint16_t> categories;  // the codes that go right, in any order
};

struct NodeSearch {
  std::uint32_t node = 0;
  std::uint32_t histogram = 0;  // the index of the node's histogram on the device
  GradientSum total;
  bool wanted = true;                     // false if only its sibling needs the histogram
  std::span<const std::uint8_t> allowed;  // a mask of columns; empty if all are allowed
  WeightLimits limits;
};

struct HistogramTask {
  NodeSearch built;  // the node whose histogram is built from its rows
  // The sibling of `built`. Its histogram starts as the parent's, and `built`'s is subtracted.
  std::optional<NodeSearch> derived;
};

// What a round's gradients depend on, besides the margins and the parameters.
struct GradientInputs {
  std::vector<Spread> spreads;  // see Loss::spreads
  double query_scale = 1;       // scales the query weights to a mean of 1
  RandomKey pairs{0};           // the key for sampling pairs in a query
};

// Both arrays are laid out output by output, on the host or a GPU. A negative hessian counts as 0.
struct CustomGradients {
  SharedValues gradients;
  SharedValues hessians;
};

// A user's objective. It receives `Device::training_margins` and returns this worker's gradients,
// each of which may depend only on its own row. It is not called on a worker with no rows.
using CustomObjective =
    std::function<CustomGradients(const SharedValues& margins, std::size_t outputs)>;

struct RoundRequest {
  std::size_t round = 0;
  const Constraints& constraints;
  std::optional<GradientInputs> inputs;  // empty if the device already has the gradients
  std::vector<GradientPair> largest;     // the maxima of the gradients that it already has
  // The grower counts here each tree that it adds to the margins, even if the round then throws.
  std::size_t& in_margins;
  double smallest_gain = 0;
};

struct GrownRound {
  std::vector<GradientPair> largest;  // as `Device::compute_gradients` returns them
  std::vector<Tree> trees;            // by parallel tree, and then by output
};

// Grows all trees of a round on a device, with the same results as `grow_tree`. The host sees
// nothing until the round is finished, so the caller must then check for non-finite gradients and
// overflowed leaves.
class RoundGrower {
 public:
  virtual ~RoundGrower() = default;

  // Collective.
  virtual GrownRound grow(const RoundRequest& request) = 0;
};

// Holds one worker's rows, margins, gradients and histograms. Calls that take a Group are
// collective, and their results cover all workers' rows.
class Device {
 public:
  virtual ~Device() = default;

  virtual ScoredSets& scored_sets() = 0;

  // Returns null unless every rank's device can grow the next round without the host, within the
  // agreed budget. If it is null, the host grows the trees with the calls below.
  virtual RoundGrower* round_grower(const HistogramBudget& /*agreed*/, const Group& /*group*/) {
    return nullptr;
  }

  // Returns the bins of the training rows, in their order. They outlive the device.
  virtual std::vector<HostBins> training_bins() = 0;

  // Estimates how many training rows a device like this one has memory for, apart from the host's.
  virtual std::uint64_t most_rows() { return kMaxRowsPerWorker; }

  // Resets each set's margins to its rows' own base margins, or else to `base_margins[output]`.
  virtual void reset_margins(std::span<const float> base_margins) = 0;

  // Starts a round. Returns the largest |gradient| and |hessian| of each output, which are infinite
  // if any value is not finite.
  virtual std::vector<GradientPair> compute_gradients(const GradientInputs& inputs,
                                                      Group& group) = 0;

  // Returns a copy of the training margins, output by output. If the caller gave the rows on a GPU
  // and training uses a GPU, the copy is on the GPU that the rows came from.
  virtual SharedValues training_margins() = 0;

  // Starts a round with a custom objective's gradients. Returns the same maxima as
  // `compute_gradients`, but over this worker's rows only.
  virtual std::vector<GradientPair> take_gradients(const CustomGradients& given) = 0;

  // Sets the row sample and the fixed-point scales for the next trees. Returns the sum of the
  // sampled gradients for each output.
  virtual std::vector<GradientSum> sum_gradients(const RowSample& sample,
                                                 std::span<const GradientScale> scales,
                                                 Group& group) = 0;

  // Puts all rows into the root. `columns` is the tree's column mask, empty for all columns, and
  // stays valid until the tree is finished. Masked columns need no histograms.
  virtual void start_tree(std::uint32_t output, std::span<const std::uint8_t> columns) = 0;

  // Builds the batch's histograms and sums them over all workers at once. Returns two splits for
  // each task: the best of `built`, and then the best of `derived`.
  virtual std::vector<Split> find_splits(std::span<const HistogramTask> batch,
                                         const SplitRule& rule, Group& group) = 0;

  // Partitions the rows of nodes that have just been split between their children.
  virtual void split_rows(const Tree& tree, std::span<const std::uint32_t> nodes) = 0;

  // Adds the tree's leaves to the margins of all sets.
  virtual void finish_tree(const Tree& tree) = 0;
};

}  // namespace treering
