#include "learn/labels.h"

#include <algorithm>

#include "base/fixed_point.h"
#include "base/text.h"

namespace treering {
namespace {

// Keeps the margin finite when a class has no rows.
constexpr double kSmallestShare = 1e-6;
constexpr std::size_t kRowsPerTask = 1U << 16;

std::size_t count_outputs(Group& group, const Params& params, const TrainingData& data) {
  const std::vector<std::string>& classes = data.schema.classes;
  if (!is_multiclass(params.objective)) {
    if (classes.empty() || classes.size() == 2) return 1;
    refuse(
        "binary:logistic needs two labels, but the data has {}: {}\n  next: check --label, or "
        "use objective=multi:softprob",
        classes.size(), quote_list(classes));
  }
  if (params.num_class > 0) {
    if (classes.size() <= params.num_class) return params.num_class;
    refuse("num_class is {}, but the data has {}: {}", params.num_class,
           count_of(classes.size(), "label"), quote_list(classes));
  }
  std::vector<float> highest;
  highest.reserve(data.sets.size());
  for (const Dataset& set : data.sets) {
    highest.push_back(set.labels.empty() ? 1 : std::max(1.0F, std::ranges::max(set.labels)));
  }
  group.allreduce(highest, max_of<float>());
  for (std::size_t set = 1; set < highest.size(); ++set) {
    if (highest[set] <= highest[0]) continue;
    refuse("the set {} has the label {}, which is above all training labels; set num_class",
           quote(data.sets[set].name), highest[set]);
  }
  return static_cast<std::size_t>(highest[0]) + 1;
}

}  // namespace

LabelRule label_rule(const Params& params) {
  const std::string_view objective = name_of(params.objective);
  if (is_multiclass(params.objective)) {
    const std::uint32_t highest = (params.num_class > 0 ? params.num_class : kMaxClasses) - 1;
    return {0, static_cast<float>(highest), true, true,
            fmt::format("a whole number from 0 to {} for {}", highest, objective)};
  }
  const bool logistic = params.objective == Objective::kLogistic;
  if (logistic || std::ranges::count(params.metrics, Metric::kAuc) > 0) {
    return {0, 1, false, logistic, fmt::format("from 0 to 1 for {}", logistic ? objective : "auc")};
  }
  return {.description = fmt::format("a finite number for {}\n  next: correct it; for classes, set "
                                     "objective=binary:logistic or multi:softprob",
                                     objective)};
}

std::vector<float> fit_base_score(Group& group, const Params& params, const TrainingData& data,
                                  const SetTotals& totals, ThreadPool& pool) {
  std::vector<float> scores(count_outputs(group, params, data), params.base_score.value_or(0));
  if (params.base_score) return scores;

  const Dataset& train = data.sets[0];
  const bool multiclass = is_multiclass(params.objective);
  std::vector by_thread(pool.size(), std::vector<ExactSum>(scores.size()));
  pool.run_ranges(train.rows(), kRowsPerTask, [&](Range rows, std::size_t thread) {
    for (std::size_t row = rows.begin; row < rows.end; ++row) {
      const double weight = train.weight(row);
      if (multiclass) {
        by_thread[thread][static_cast<std::size_t>(train.labels[row])].add(weight);
      } else {
        by_thread[thread][0].add(weight * train.labels[row]);
      }
    }
  });
  std::vector<ExactSum> sums(scores.size());
  for (std::vector<ExactSum>& own : by_thread) {
    for (std::size_t k = 0; k < sums.size(); ++k) {
      own[k].carry();
      sums[k] += own[k];
    }
  }
  for (ExactSum& sum : sums) sum.carry();
  group.allreduce(sums, sum_of<ExactSum>());

  if (!multiclass) {
    double mean = sums[0].value() / totals.weight;
    if (params.objective == Objective::kLogistic)
      mean = std::clamp(mean, kSmallestShare, 1 - kSmallestShare);
    return {static_cast<float>(mean)};
  }
  const auto log_share = [&](const ExactSum& sum) {
    return exact_log(sum.value() / totals.weight + kSmallestShare);
  };
  double centre = 0;
  for (const ExactSum& sum : sums) centre += log_share(sum) / static_cast<double>(sums.size());
  for (std::size_t k = 0; k < sums.size(); ++k)
    scores[k] = static_cast<float>(log_share(sums[k]) - centre);
  return scores;
}

}  // namespace treering
