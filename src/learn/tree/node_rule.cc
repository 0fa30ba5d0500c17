#include "learn/tree/node_rule.h"

#include <algorithm>
#include <cmath>

#include "learn/params/params.h"

namespace treering {
namespace {

// The hessians of these losses decay exponentially away from the label, so a Newton step from there
// can be far too long. Each limit is below the step at which a leaf would oscillate for ever at the
// default eta, and above the steps of a training that converges smoothly.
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

StepLimit step_limit_of(const Params& params) {
  static const float kDefaultEta = Params{}.eta;
  const float longest =
      largest_step_of_round(params) / static_cast<float>(params.num_parallel_tree);
  if (params.eta <= kDefaultEta) return {longest, longest};
  // At a higher eta, steps of the full length can oscillate for ever, so a longer step is replaced
  // by half the limit. Monotone constraints need the leaves to keep their order, so with them the
  // limit itself is halved.
  return {params.monotone_constraints.empty() ? longest : longest / 2, longest / 2};
}

NodeRule make_node_rule(const Params& params, const GradientScale& scale, double smallest_gain) {
  const auto trees = static_cast<float>(params.num_parallel_tree);
  return {.split = params.split_rule(scale),
          .smallest_gain = smallest_gain,
          .gamma = params.gamma,
          .rate = params.eta / trees,
          .max_depth = params.max_depth > 0 ? params.max_depth : kMaxDepth,
          .max_leaves = params.max_leaves > 0 ? params.max_leaves : UINT32_MAX,
          .step_limit = step_limit_of(params)};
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
