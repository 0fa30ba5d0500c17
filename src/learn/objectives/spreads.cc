#include "learn/objectives/spreads.h"

#include <algorithm>
#include <limits>

namespace treering {
namespace {

// Outliers inflate XGBoost's spread, until the loss treats all other rows as squared error would.
// So the kink is limited to this many typical distances. Without outliers it stays below two.
constexpr float kWidestKink = 4;

constexpr double kSmallestGainOfXgboost = 1e-6;

// Returns true if gains scale with the square of the labels' unit.
bool gains_follow_labels(const Params& params) {
  const Form form = form_of(params.objective);
  if (params.custom_objective || is_ranking(params.objective)) return false;
  return form == Form::kSquared || form == Form::kSquaredLog || form == Form::kHuber ||
         needs_spreads(params.objective);
}

}  // namespace

std::vector<Spread> spreads_around(const DistributedSet& set, std::span<const float> centres) {
  const LabelTerms terms{LabelTerms::Kind::kRootResidual, centres.size(), centres.data()};
  std::vector<Spread> spreads;
  for (const double root : mean_terms(set, terms)) {
    const auto size = static_cast<float>(root * root);
    spreads.push_back({size, size});
  }
  return spreads;
}

std::vector<float> typical_distances(const DistributedSet& set, std::span<const float> centres) {
  const LabelTerms terms{LabelTerms::Kind::kLogResidual, centres.size(), centres.data()};
  const std::vector<double> means = mean_terms(set, terms);
  std::vector distances(centres.size(), std::numeric_limits<float>::infinity());
  for (std::size_t k = 0; k < distances.size(); ++k) {
    if (const double share = means[2 * k + 1]; share > 0)
      distances[k] = exact_exp(static_cast<float>(means[2 * k] / share));
  }
  return distances;
}

std::vector<Spread> spreads_of_labels(const DistributedSet& set, const Params& params,
                                      std::span<const float> base_score) {
  if (params.custom_objective) return {};
  if (params.objective == Objective::kPseudoHuber) return spreads_around(set, base_score);
  std::vector<Spread> spreads;
  if (needs_spreads(params.objective)) {
    for (const float distance : typical_distances(set, base_score))
      spreads.push_back({.kink = kWidestKink * distance});
  } else if (params.objective == Objective::kSquaredLog) {
    // This loss measures relative errors, so the residuals scale with the labels.
    for (const float score : base_score) spreads.push_back({score + 1});
  }
  return spreads;
}

double find_smallest_gain(const DistributedSet& set, const Params& params,
                          std::span<const float> base_score) {
  double smallest = kSmallestGainOfXgboost;
  if (!gains_follow_labels(params)) return smallest;
  const LabelTerms terms{LabelTerms::Kind::kSquaredResidual, base_score.size(), base_score.data()};
  for (const double variance : mean_terms(set, terms)) {
    if (variance > 0 && variance < kSmallestGainOfXgboost)
      smallest = std::min(smallest, kSmallestGainOfXgboost * variance);
  }
  return smallest;
}

// Hessians range from 1 to size / kink, and must all fit one fixed-point scale.
Spread narrowed(float size, float widest) {
  return {size, std::clamp(widest, size * 0x1p-24F, size)};
}

std::vector<Spread> spreads_of_round(Group& group, const Params& params,
                                     std::span<const Spread> of_labels, Device& device,
                                     const SetTotals& totals) {
  std::vector spreads(of_labels.begin(), of_labels.end());
  if (!needs_spreads(params.objective)) return spreads;
  std::vector<ExactSum> sums = device.scored_sets().sum_losses(0, {Metric::kRootResidual});
  group.allreduce(sums, sum_of<ExactSum>());
  for (std::size_t k = 0; k < sums.size(); ++k) {
    const double root = sums[k].value() / totals.weight;
    spreads[k] = narrowed(static_cast<float>(root * root), spreads[k].kink);
  }
  return spreads;
}

}  // namespace treering
