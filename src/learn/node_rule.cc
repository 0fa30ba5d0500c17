#include "learn/node_rule.h"

#include <algorithm>
#include <cmath>

#include "learn/params.h"

namespace treering {
namespace {

// The hessians of these losses fall exponentially on the way from the label, so a Newton step from
// there can be far too long. Each limit is below the step at which a leaf would swing back and
// forth for ever at the default eta, and above the steps of a training that converges smoothly.
float largest_step_of_round(const Params& params) {
  constexpr float kInLogOdds = 7;
  constexpr float kInLogs = 3;
  constexpr float kNoLimit = std::numeric_limits<float>::infinity();
  if (params.custom_objective) return kNoLimit;
  switch (form_of(params.objective)) {
    case Form::kLogistic: return kInLogOdds;
    case Form::kSoftmax: return kInLogOdds / 2;  // two classes move apart at once
    case Form::kPoisson:
    case Form::kGamma:
    case Form::kTweedie: return kInLogs;
    case Form::kSurvival:
      if (params.aft_loss_distribution == Noise::kNormal) return kNoLimit;
      return params.aft_loss_distribution_scale *
             (params.aft_loss_distribution == Noise::kLogistic ? kInLogOdds : kInLogs);
    default: return kNoLimit;
  }
}

}  // namespace

NodeRule make_node_rule(const Params& params, const GradientScale& scale) {
  const auto trees = static_cast<float>(params.num_parallel_tree);
  return {.split = params.split_rule(scale),
          .gamma = params.gamma,
          .rate = params.eta / trees,
          .max_depth = params.max_depth > 0 ? params.max_depth : kMaxDepth,
          .max_leaves = params.max_leaves > 0 ? params.max_leaves : UINT32_MAX,
          .largest_value = largest_step_of_round(params) / trees};
}

void refuse_overflow(const Tree& tree, std::size_t round) {
  if (std::ranges::all_of(tree.nodes, [](const Node& node) { return std::isfinite(node.weight); }))
    return;
  refuse(
      "a leaf's value overflowed in round {}\n  next: scale the labels down, lower eta, or raise "
      "lambda",
      round);
}

}  // namespace treering
