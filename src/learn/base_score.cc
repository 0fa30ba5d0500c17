#include "learn/base_score.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "base/value_passes.h"
#include "learn/label_sums.h"
#include "learn/labels.h"
#include "learn/scored_sets.h"

namespace treering {
namespace {

// Keeps the margin finite when a class has no rows.
constexpr double kSmallestShare = 1e-6;
constexpr std::size_t kRowsPerTask = 1U << 16;

// Null unless the labels and any weights are on one GPU.
const DeviceLabels* device_that_sums(const Dataset& data) {
  const auto* const labels = dynamic_cast<const DeviceLabels*>(data.labels.on_device());
  if (labels == nullptr || data.weights.empty()) return labels;
  const DeviceValues* const weights = data.weights.on_device();
  return weights != nullptr && weights->device() == labels->device() ? labels : nullptr;
}

Labels labels_on_device(const Dataset& data) {
  return {{data.labels.on_device()->values(), data.rows(), data.targets, data.rows()},
          data.weights.empty() ? nullptr : data.weights.on_device()->values()};
}

// How much of this worker's weight, in fixed point, lies below a label. The host sorts the labels
// once, while a GPU reads all of them for each question.
class LabelWeights {
 public:
  LabelWeights(const Dataset& data, double scale)
      : data_(data), on_device_(device_that_sums(data)), scale_(scale) {
    if (on_device_ != nullptr) return;
    sorted_.resize(data.rows());
    for (std::size_t row = 0; row < sorted_.size(); ++row)
      sorted_[row] = {rank_key(data.labels[row]), to_fixed_positive(data.weight(row) * scale)};
    std::ranges::sort(sorted_);
    for (std::size_t i = 1; i < sorted_.size(); ++i) sorted_[i].second += sorted_[i - 1].second;
  }

  std::vector<std::int64_t> below(const std::vector<std::uint32_t>& keys) const {
    if (on_device_ != nullptr)
      return on_device_->weigh_below(keys, scale_, labels_on_device(data_));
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
  double scale_;
  std::vector<std::pair<std::uint32_t, std::int64_t>> sorted_;  // keys, and running totals
};

class Fitter {
 public:
  Fitter(Group& group, const Params& params, const Dataset& data, const SetTotals& totals,
         std::size_t outputs, ThreadPool& pool)
      : group_(group),
        params_(params),
        data_(data),
        on_device_(device_that_sums(data)),
        totals_(totals),
        outputs_(outputs),
        pool_(pool) {}

  std::vector<float> fit() const {
    const Form form = form_of(params_.objective);
    const std::vector<float> zeros(outputs_);
    if (is_ranking(params_.objective)) return {0};
    if (form == Form::kSoftmax) return class_margins();
    if (form == Form::kQuantile) return quantiles();
    if (form == Form::kAbsolute) return newton_step(label_means());
    const bool by_step = weighs_positives(form) ? params_.scale_pos_weight != 1
                                                : form != Form::kPoisson && form != Form::kTweedie;
    std::vector<float> scores = by_step ? newton_step(zeros) : label_means();
    const Link link = link_of(params_.objective);
    for (float& score : scores) {
      if (by_step) transform(link, {&score, 1}, {&score, 1});
      if (link == Link::kSigmoid)
        score = static_cast<float>(std::clamp<double>(score, kSmallestShare, 1 - kSmallestShare));
      if (link == Link::kExp && score <= 0) score = static_cast<float>(kSmallestShare);
    }
    return scores;
  }

 private:
  using Kind = LabelTerms::Kind;

  std::vector<ExactSum> sum_on_host(const LabelTerms& terms) const {
    const Labels labels = labels_of(data_);
    const std::size_t visits = terms.kind == Kind::kClass ? 1 : outputs_;
    std::vector<ExactSum> sums(terms.sums());
    std::vector by_thread(pool_.size(), sums);
    pool_.run_ranges(data_.rows(), kRowsPerTask, [&](Range rows, std::size_t thread) {
      ExactSum* const own = by_thread[thread].data();
      const LabelTerms copy = terms;  // which no store to a sum can change
      for (std::size_t k = 0; k < visits; ++k) {
        for (std::size_t row = rows.begin; row < rows.end; ++row)
          copy.visit(labels, row, k, [&](std::size_t sum, double term) { own[sum].add(term); });
      }
    });
    for (std::vector<ExactSum>& own : by_thread) {
      for (std::size_t k = 0; k < sums.size(); ++k) {
        own[k].carry();
        sums[k] += own[k];
      }
    }
    return sums;
  }

  // Each of the terms' sums over the total weight.
  std::vector<double> means(const LabelTerms& terms) const {
    std::vector<ExactSum> sums = on_device_ != nullptr
                                     ? on_device_->sum_terms(terms, labels_on_device(data_))
                                     : sum_on_host(terms);
    group_.allreduce(sums, sum_of<ExactSum>());
    std::vector<double> values(sums.size());
    for (std::size_t k = 0; k < sums.size(); ++k) values[k] = sums[k].value() / totals_.weight;
    return values;
  }

  std::vector<float> label_means() const {
    const std::vector<double> found = means({Kind::kLabel, outputs_});
    return {found.begin(), found.end()};
  }

  std::vector<float> class_margins() const {
    std::vector<double> logs = means({Kind::kClass, outputs_});
    double centre = 0;
    for (double& log : logs) {
      log = exact_log(log + kSmallestShare);
      centre += log / static_cast<double>(outputs_);
    }
    for (double& log : logs) log -= centre;
    return {logs.begin(), logs.end()};
  }

  // The margins after one step of Newton's method.
  std::vector<float> newton_step(std::vector<float> margins) const {
    const Form form = form_of(params_.objective);
    Loss loss = params_.loss();
    std::vector<float> spreads;
    if (needs_spreads(params_.objective)) {
      for (const double root : means({Kind::kRootResidual, outputs_, margins.data()})) {
        spreads.push_back(static_cast<float>(root * root));
      }
    }
    loss.spreads = spreads.empty() ? nullptr : spreads.data();
    std::vector<float> values(outputs_);
    transform(gradient_link(form), {margins.data(), outputs_}, {values.data(), outputs_});
    const std::vector<double> sums = means({Kind::kGradient, outputs_, values.data(), loss});
    for (std::size_t k = 0; k < outputs_; ++k) {
      margins[k] -=
          static_cast<float>(sums[2 * k] / std::max(sums[2 * k + 1], 1e-6 / totals_.weight));
    }
    return margins;
  }

  // For each weight, the lowest label that has so much weight at or below it, by bisection.
  std::vector<float> labels_reaching(const std::vector<std::int64_t>& wanted,
                                     const LabelWeights& weights) const {
    std::vector<std::uint32_t> keys(wanted.size());
    for (std::uint32_t bit = 1U << 31; bit != 0; bit /= 2) {
      std::vector<std::uint32_t> tried = keys;
      for (std::uint32_t& key : tried) key |= bit;
      std::vector<std::int64_t> below = weights.below(tried);
      group_.allreduce(below, sum_of<std::int64_t>());
      for (std::size_t i = 0; i < keys.size(); ++i) keys[i] |= below[i] < wanted[i] ? bit : 0;
    }
    std::vector<float> found(keys.size());
    std::ranges::transform(keys, found.begin(), from_order_key);
    return found;
  }

  // Without weights, they lie between two labels.
  std::vector<float> quantiles() const {
    const bool own = !summarise(data_.weights, pool_).within(1, 1);
    const bool weighted = group_.allreduce_value(own ? 1 : 0, max_of<int>()) > 0;
    const double scale = weighted ? totals_.weight_scale : 1;
    const LabelWeights weights(data_, scale);
    const std::int64_t total =
        group_.allreduce_value(weights.below({UINT32_MAX})[0], sum_of<std::int64_t>());
    std::vector<double> places;
    std::vector<std::int64_t> wanted;
    for (const double level : params_.quantile_alpha) {
      // XGBoost finds a weighted place in float32, where 0.1 of 10 is 1 and no more.
      const double place = weighted
                               ? std::ceil(static_cast<float>(level * static_cast<double>(total)))
                               : level * static_cast<double>(total + 1);
      places.push_back(place);
      for (const double end : {std::floor(place), std::ceil(place)})
        wanted.push_back(std::clamp<std::int64_t>(static_cast<std::int64_t>(end), 1, total));
    }
    const std::vector<float> ends = labels_reaching(wanted, weights);
    std::vector<float> scores(outputs_);
    for (std::size_t k = 0; k < outputs_; ++k) {
      scores[k] = static_cast<float>(ends[2 * k] + (places[k] - std::floor(places[k])) *
                                                       (double{ends[2 * k + 1]} - ends[2 * k]));
    }
    return scores;
  }

  Group& group_;
  const Params& params_;
  const Dataset& data_;
  const DeviceLabels* on_device_;  // null if the host makes the sums
  const SetTotals& totals_;
  std::size_t outputs_;
  ThreadPool& pool_;
};

}  // namespace

std::vector<float> fit_base_score(Group& group, const Params& params, const TrainingData& data,
                                  const SetTotals& totals, ThreadPool& pool) {
  const std::size_t outputs = count_outputs(group, params, data);
  std::vector<float> scores = params.base_score;
  if (scores.empty() && (params.custom_objective || !params.boost_from_average ||
                         params.objective == Objective::kAft))
    scores = {0.5F};
  if (scores.size() == 1) scores.resize(outputs, float{scores[0]});
  if (scores.empty()) scores = Fitter(group, params, data.sets[0], totals, outputs, pool).fit();
  if (scores.size() != outputs)
    refuse("base_score has {} values, but the model has {}", scores.size(),
           count_of(outputs, "output"));
  if (!std::ranges::all_of(scores, [&](float score) { return suits(params.objective, score); })) {
    refuse("the base score overflowed\n  next: scale the labels down, or set base_score");
  }
  return scores;
}

}  // namespace treering
