#include "learn/objectives/base_score.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>

#include "base/value_passes.h"
#include "learn/objectives/label_means.h"
#include "learn/objectives/labels.h"
#include "learn/objectives/spreads.h"

namespace treering {
namespace {

// This floor keeps the margin finite when a class has no rows.
constexpr double kSmallestProbability = 1e-6;

// Returns how far XGBoost's base score may lie from the optimal constant, as a margin, and still be
// kept. From further away, training either diverges or is still worse than the constant after ten
// rounds. Returns nothing for objectives where XGBoost's score is always close enough.
std::optional<float> tolerated_distance(const Params& params) {
  switch (form_of(params.objective)) {
    case Form::kHuber: return params.huber_slope;
    case Form::kSquaredLog: return 2;
    case Form::kSurvival:
      return params.aft_loss_distribution_scale *
             (params.aft_loss_distribution == Noise::kNormal ? 6.0F : 3.0F);
    case Form::kGamma: return params.scale_pos_weight == 1 ? std::nullopt : std::optional(2.0F);
    case Form::kLogistic:
      if (params.scale_pos_weight == 1 && params.objective != Objective::kLogitRaw) return {};
      return 3;
    default: return {};
  }
}

// Returns the range of margins that a base score may have.
std::pair<float, float> range_of_margins(Objective objective) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  if (link_of(objective) == LinkFunction::kExp) return {-80, 80};
  if (form_of(objective) == Form::kLogistic)
    return {-13.8F, 13.8F};  // the logit of kSmallestProbability
  return {form_of(objective) == Form::kSquaredLog ? -1 : -kLargest, kLargest};
}

// Answers how much of this worker's weight, in fixed point, lies below a label. The host sorts the
// labels once, while a GPU scans all of them for each call.
class LabelWeights {
 public:
  LabelWeights(const Dataset& data, std::size_t target, double scale)
      : data_(data), on_device_(device_that_sums(data)), target_(target), scale_(scale) {
    if (on_device_ != nullptr) return;
    const float* const labels = data.labels.data() + target * data.rows();
    sorted_.resize(data.rows());
    for (std::size_t row = 0; row < sorted_.size(); ++row)
      sorted_[row] = {rank_key(labels[row]), to_fixed_positive(data.weight(row) * scale)};
    std::ranges::sort(sorted_);
    for (std::size_t i = 1; i < sorted_.size(); ++i) sorted_[i].second += sorted_[i - 1].second;
  }

  std::vector<std::int64_t> below(const std::vector<std::uint32_t>& keys) const {
    if (on_device_ != nullptr) {
      Labels labels = labels_on_device(data_);
      labels.values = {labels.of(target_), data_.rows()};
      return on_device_->weigh_below(keys, scale_, labels);
    }
    std::vector<std::int64_t> weights;
    weights.reserve(keys.size());
    for (const std::uint32_t key : keys) {
      const auto end = std::ranges::lower_bound(sorted_, std::pair(key, std::int64_t{0}));
      weights.push_back(end == sorted_.begin() ? 0 : end[-1].second);
    }
    return weights;
  }

 private:
  const Dataset& data_;
  const DeviceLabels* on_device_;
  std::size_t target_;
  double scale_;
  std::vector<std::pair<std::uint32_t, std::int64_t>> sorted_;  // order keys, and prefix sums
};

class Fitter {
 public:
  Fitter(const DistributedSet& set, const Params& params, std::size_t outputs)
      : set_(set), params_(params), outputs_(outputs) {}

  std::vector<float> fit() const {
    std::vector<float> scores = scores_of_xgboost();
    if (const auto distance = tolerated_distance(params_)) replace_distant(scores, *distance);
    if (params_.objective == Objective::kAbsolute) replace_distant_by_medians(scores);
    return scores;
  }

 private:
  using Kind = LabelTerms::Kind;

  std::vector<float> scores_of_xgboost() const {
    const Form form = form_of(params_.objective);
    if (is_ranking(params_.objective)) return {0};
    if (form == Form::kSurvival) return {0.5F};
    if (form == Form::kSoftmax) return class_margins();
    if (form == Form::kQuantile) return quantiles(0, params_.quantile_alpha);
    if (form == Form::kAbsolute) return newton_step(label_means());
    const bool by_step = uses_scale_pos_weight(form)
                             ? params_.scale_pos_weight != 1
                             : form != Form::kPoisson && form != Form::kTweedie;
    std::vector<float> scores = by_step ? newton_step(std::vector<float>(outputs_)) : label_means();
    const LinkFunction link = link_of(params_.objective);
    for (float& score : scores) {
      if (by_step) transform(link, {&score, 1}, {&score, 1});
      if (link == LinkFunction::kSigmoid)
        score = static_cast<float>(
            std::clamp<double>(score, kSmallestProbability, 1 - kSmallestProbability));
      if (link == LinkFunction::kExp && score <= 0)
        score = static_cast<float>(kSmallestProbability);
    }
    return scores;
  }

  // Replaces each score that is more than `distance` from the optimal constant with that constant.
  // Bisection over the floats finds it, as the margin where the sum of gradients changes sign.
  void replace_distant(std::vector<float>& scores, float distance) const {
    const auto [lowest, highest] = range_of_margins(params_.objective);
    std::vector<float> low(outputs_);
    std::vector<float> high(outputs_);
    for (std::size_t k = 0; k < outputs_; ++k) {
      const float margin = base_margin(params_.objective, scores[k]);
      low[k] = std::clamp(margin - distance, lowest, highest);
      high[k] = std::clamp(margin + distance, lowest, highest);
    }
    const std::vector<double> at_low = gradients_at(low);
    const std::vector<double> at_high = gradients_at(high);
    std::vector<std::size_t> distant;
    for (std::size_t k = 0; k < outputs_; ++k) {
      if (at_low[2 * k] > 0) {
        high[k] = std::exchange(low[k], lowest);
      } else if (at_high[2 * k] < 0) {
        low[k] = std::exchange(high[k], highest);
      } else {
        continue;
      }
      distant.push_back(k);
    }
    const auto is_open = [&](std::size_t k) {
      return high[k] - low[k] > distance / 256 && order_key(high[k]) - order_key(low[k]) > 1;
    };
    while (std::ranges::any_of(distant, is_open)) {
      std::vector<float> middle(outputs_);
      for (const std::size_t k : distant)
        middle[k] = from_order_key(std::midpoint(order_key(low[k]), order_key(high[k])));
      const std::vector<double> sums = gradients_at(middle);
      for (const std::size_t k : distant) (sums[2 * k] < 0 ? low : high)[k] = middle[k];
    }
    for (const std::size_t k : distant)
      transform(link_of(params_.objective), {&high[k], 1}, {&scores[k], 1});
  }

  // Outliers pull XGBoost's score for absolute error away from the bulk of the labels. The median
  // needs a sort, so it is computed only if the score lies outside the quartiles.
  void replace_distant_by_medians(std::vector<float>& scores) const {
    // With a kink of width 0, the gradient is the residual's sign.
    const std::vector<double> signs = gradients_at(scores, std::vector(outputs_, Spread{1, 0}));
    std::vector<float> medians = scores;
    for (std::size_t k = 0; k < outputs_; ++k) {
      if (std::abs(signs[2 * k]) > 0.5) medians[k] = quantiles(k, {0.5F})[0];
    }
    if (medians == scores) return;
    const std::vector<float> typical = typical_distances(set_, medians);
    for (std::size_t k = 0; k < outputs_; ++k) {
      if (std::abs(scores[k] - medians[k]) > typical[k]) scores[k] = medians[k];
    }
  }

  std::vector<float> label_means() const {
    const std::vector<double> found = mean_terms(set_, {Kind::kLabel, outputs_});
    return {found.begin(), found.end()};
  }

  std::vector<float> class_margins() const {
    std::vector<double> logs = mean_terms(set_, {Kind::kClass, outputs_});
    double centre = 0;
    for (double& log : logs) {
      log = exact_log(log + kSmallestProbability);
      centre += log / static_cast<double>(outputs_);
    }
    for (double& log : logs) log -= centre;
    return {logs.begin(), logs.end()};
  }

  // Returns the mean gradient and the mean hessian of each output, if all rows had these margins.
  std::vector<double> gradients_at(const std::vector<float>& margins,
                                   std::vector<Spread> spreads = {}) const {
    spreads.resize(outputs_);
    Loss loss = params_.loss();
    loss.spreads = spreads.data();
    std::vector<float> values(outputs_);
    transform(gradient_link(form_of(params_.objective)), {margins.data(), outputs_},
              {values.data(), outputs_});
    return mean_terms(set_, {Kind::kGradient, outputs_, values.data(), loss});
  }

  // Returns the margins after one step of Newton's method.
  std::vector<float> newton_step(std::vector<float> margins) const {
    const std::vector<double> sums =
        gradients_at(margins, needs_spreads(params_.objective) ? spreads_around(set_, margins)
                                                               : std::vector<Spread>());
    for (std::size_t k = 0; k < outputs_; ++k) {
      margins[k] -=
          static_cast<float>(sums[2 * k] / std::max(sums[2 * k + 1], 1e-6 / set_.totals.weight));
    }
    return margins;
  }

  // For each wanted weight, bisects for the lowest label with that much weight at or below it.
  std::vector<float> labels_reaching(const std::vector<std::int64_t>& wanted,
                                     const LabelWeights& weights) const {
    std::vector<std::uint32_t> keys(wanted.size());
    for (std::uint32_t bit = 1U << 31; bit != 0; bit /= 2) {
      std::vector<std::uint32_t> tried = keys;
      for (std::uint32_t& key : tried) key |= bit;
      std::vector<std::int64_t> below = weights.below(tried);
      set_.group.allreduce(below, sum_of<std::int64_t>());
      for (std::size_t i = 0; i < keys.size(); ++i) keys[i] |= below[i] < wanted[i] ? bit : 0;
    }
    std::vector<float> found(keys.size());
    std::ranges::transform(keys, found.begin(), from_order_key);
    return found;
  }

  // Returns quantiles of the labels. They are interpolated unless a weight is neither 0 nor 1.
  std::vector<float> quantiles(std::size_t target, const std::vector<float>& levels) const {
    const bool own = !summarise(set_.data.weights, set_.pool).all_codes(2);
    const bool weighted = set_.group.allreduce_value(own ? 1 : 0, max_of<int>()) > 0;
    const double scale = weighted ? set_.totals.weight_scale : 1;
    const LabelWeights weights(set_.data, target, scale);
    const std::int64_t total =
        set_.group.allreduce_value(weights.below({UINT32_MAX})[0], sum_of<std::int64_t>());
    std::vector<double> places;
    std::vector<std::int64_t> wanted;
    for (const double level : levels) {
      // XGBoost computes a weighted position in float32, where 0.1 * 10 is exactly 1.
      const double place = weighted
                               ? std::ceil(static_cast<float>(level * static_cast<double>(total)))
                               : level * static_cast<double>(total + 1);
      places.push_back(place);
      for (const double end : {std::floor(place), std::ceil(place)})
        wanted.push_back(std::clamp<std::int64_t>(static_cast<std::int64_t>(end), 1, total));
    }
    const std::vector<float> ends = labels_reaching(wanted, weights);
    std::vector<float> scores(levels.size());
    for (std::size_t k = 0; k < levels.size(); ++k) {
      scores[k] = static_cast<float>(ends[2 * k] + (places[k] - std::floor(places[k])) *
                                                       (double{ends[2 * k + 1]} - ends[2 * k]));
    }
    return scores;
  }

  DistributedSet set_;
  const Params& params_;
  std::size_t outputs_;
};

}  // namespace

std::vector<float> fit_base_score(Group& group, const Params& params, const TrainingData& data,
                                  const SetTotals& totals, ThreadPool& pool) {
  const std::size_t outputs = count_outputs(group, params, data);
  if (!params.base_score.empty()) return params.base_scores(outputs);
  std::vector<float> scores(outputs, 0.5F);
  if (params.boost_from_average && !params.custom_objective)
    scores = Fitter({group, data.sets[0], totals, pool}, params, outputs).fit();
  if (!std::ranges::all_of(scores, [&](float score) { return suits(params.objective, score); })) {
    refuse("the base score overflowed\n  next: scale the labels down, or set base_score");
  }
  return scores;
}

}  // namespace treering
