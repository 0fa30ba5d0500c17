#pragma once

// The arithmetic that turns gradient sums and candidate splits into tree nodes. The host's grower
// and the GPU kernels both call it, so that they produce the same bits.

#include <cstddef>
#include <cstdint>
#include <limits>

#include "base/arithmetic.h"
#include "binning/column.h"
#include "learn/tree/split_rule.h"
#include "model/model.h"

namespace treering {

struct Params;

// The state of a node during growth, which the model does not keep.
struct NodeState {
  GradientSum total;
  WeightLimits limits;
  std::uint32_t depth = 0;
};

struct ChildStates {
  NodeState left;
  NodeState right;

  // The smaller child's histogram is built from its rows, and the other's by subtraction. Size is
  // measured by the hessian sum, since row counts would need another collective.
  constexpr bool right_is_smaller() const { return right.total.hessian < left.total.hessian; }
};

// Limits the magnitude of a leaf's value. It does not affect the choice of splits.
struct StepLimit {
  float longest = std::numeric_limits<float>::infinity();
  // The magnitude that longer steps get.
  float replacement = std::numeric_limits<float>::infinity();

  constexpr float apply(float step) const {
    if (step > longest) return replacement;
    return step < -longest ? -replacement : step;
  }
};

struct NodeRule {
  SplitRule split;
  double smallest_gain = 0;  // a split must gain more than this
  float gamma = 0;
  float rate = 1;  // eta, divided among the parallel trees
  std::uint32_t max_depth = 0;
  std::uint32_t max_leaves = UINT32_MAX;
  StepLimit step_limit;

  // Returns true if a tree with this many nodes has reached max_leaves.
  constexpr bool is_full(std::size_t nodes) const { return nodes / 2 + 1 >= max_leaves; }

  constexpr bool may_be_split(const NodeState& node) const {
    return node.depth < max_depth && split.may_be_split(node.total);
  }

  constexpr double gain(const NodeState& node, const Candidate& candidate) const {
    return candidate.score - split.within(node.limits).score(node.total);
  }

  constexpr bool is_worth_making(const Candidate& candidate, double split_gain) const {
    return candidate.found() && !(split_gain <= smallest_gain) && !(split_gain < gamma);
  }

  // `direction` is the monotone constraint of the candidate's column, or 0.
  constexpr ChildStates children(const NodeState& parent, const Candidate& candidate,
                                 std::int8_t direction) const {
    NodeState left{candidate.left, parent.limits, parent.depth + 1};
    NodeState right{parent.total - candidate.left, parent.limits, parent.depth + 1};
    if (direction == 0) return {left, right};
    // To stay monotone, each subtree keeps its weights on its own side of the midpoint.
    const double middle = (weight(left) + weight(right)) / 2;
    if (direction > 0) left.limits.highest = right.limits.lowest = middle;
    if (direction < 0) left.limits.lowest = right.limits.highest = middle;
    return {left, right};
  }

  // The leaf's value may overflow here; `refuse_overflow` checks the finished tree.
  constexpr Node leaf(const NodeState& node) const {
    const float step = static_cast<float>(weight(node)) * rate + 0.0F;
    const float value = step_limit.apply(step);
    return {.value = value, .cover = to_statistic(split.hessian(node.total)), .weight = value};
  }

  // Turns a leaf into a split whose children are `left` and `left + 1`. `column` is the candidate's
  // column, and `cuts` holds the cuts of all columns. The caller fills in a categorical split's
  // categories. If the leaf's value had overflowed, it stays in `weight` for `refuse_overflow` to
  // find.
  constexpr void make_split(Node& node, const NodeState& state, const Candidate& candidate,
                            std::uint32_t left, const Column& column, const float* cuts) const {
    node.left = left;
    node.right = left + 1;
    node.gain = to_statistic(gain(state, candidate));
    if (is_finite(node.weight)) node.weight = static_cast<float>(weight(state)) + 0.0F;
    node.feature = candidate.feature;
    node.default_left = candidate.missing == Missing::kLeft;
    node.categorical = column.categorical;
    if (column.categorical) {
      node.value = 0;
    } else {
      node.value =
          candidate.position == 0 ? -kLargest : cuts[column.first_cut + candidate.position - 1];
    }
  }

 private:
  static constexpr float kLargest = std::numeric_limits<float>::max();

  // Clamps gain and cover, which are only reported, since JSON cannot hold infinity.
  static constexpr float to_statistic(double value) {
    return static_cast<float>(smaller(value, double{kLargest}));
  }

  constexpr double weight(const NodeState& node) const {
    return split.within(node.limits).weight(node.total);
  }
};

NodeRule make_node_rule(const Params& params, const GradientScale& scale, double smallest_gain);

StepLimit step_limit_of(const Params& params);

// Throws InputError if any node's value overflowed while that node was a leaf.
void refuse_overflow(const Tree& tree, std::size_t round);

}  // namespace treering
