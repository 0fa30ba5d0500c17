#include "learn/metrics/scored_sets.h"

#include "learn/metrics/auc.h"
#include "learn/objectives/queries.h"
#include "serve/host/predictor.h"

namespace treering {

void add_model(const Model& model, const Schema& schema, Dataset& data, ThreadPool& pool) {
  constexpr std::size_t kRowsPerTask = 1024;
  std::vector<float>& values = data.base_margins.edit();
  if (values.empty()) {
    for (const float score : model.base_score)
      values.insert(values.end(), data.rows(), base_margin(model.objective, score));
  }
  const Scores<float> margins{values.data(), data.rows(), model.outputs(), data.rows()};
  std::vector predictors(pool.size(), Predictor(schema.features));
  pool.run_ranges(data.rows(), kRowsPerTask, [&](Range range, std::size_t thread) {
    data.for_each_run(range, [&](const Rows& rows, std::size_t first, std::uint64_t /*global*/) {
      predictors[thread].add_trees(model.trees, rows, margins.slice(first, rows.count));
    });
  });
}

std::array<ExactSum, 2> OrderedOnHost::sum_queries(std::size_t set, const MetricSpec& metric) {
  constexpr std::size_t kQueriesPerTask = 64;
  const Dataset& data = sets_[set];
  const QueryMetric own = query_metric(metric, params_);
  const std::vector<float> values = predictions(set, link_of(params_.objective));
  std::vector<std::array<ExactSum, 2>> by_thread(pool_.size());
  pool_.run_ranges(query_count(data), kQueriesPerTask, [&](Range queries, std::size_t thread) {
    for (std::size_t query = queries.begin; query < queries.end; ++query) {
      const Range rows = rows_of_query(data, query);
      if (rows.size() == 0) continue;
      const QueryRatio ratio = score_query(own, std::span(values).subspan(rows.begin, rows.size()),
                                           std::span(data.labels).subspan(rows.begin, rows.size()));
      if (!is_scored(own, ratio)) continue;
      const double weight = data.weight(rows.begin);
      by_thread[thread][0].add(weight * score_of(own, ratio));
      by_thread[thread][1].add(weight);
    }
  });
  std::array<ExactSum, 2> sums;
  for (const auto& part : by_thread) {
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += part[i];
  }
  return sums;
}

void OrderedOnHost::rank(std::size_t set, double weight_scale, const VisitCurve& visit) {
  const Dataset& data = sets_[set];
  const std::vector<float> values = predictions(set, link_of(params_.objective));
  const bool classes = params_.has_classes();
  std::vector<float> labels(data.rows());
  for (std::uint32_t k = 0; k < outputs_; ++k) {
    std::ranges::transform(std::span(labels_of(data).of(k), data.rows()), labels.begin(),
                           [&](float label) { return label_for_curve(label, classes, k); });
    visit(rank_rows(std::span(values).subspan(k * data.rows(), data.rows()), labels, data,
                    weight_scale));
  }
}

std::vector<ExactSum> SetsOnHost::sum_losses(std::size_t set, RowMetric metric) {
  const std::vector<float> values = predictions(set, metric.link(params().objective));
  const Labels labels = labels_of(rows_of(set));
  const Scores<const float> scores{values.data(), labels.values.rows, outputs(),
                                   labels.values.rows};
  const Loss loss = params().loss();
  std::vector<ExactSum> sums(metric.sums(outputs()));
  for (std::size_t k = 0; k < sums.size(); ++k) {
    for (std::size_t i = 0; i < scores.rows; ++i) {
      const LossRow row{scores.output(k)[i], labels.of(k)[i], labels.upper_bounds()[i], k};
      sums[k].add(row_loss(metric, loss, scores, i, row, labels.weight(i)));
    }
    sums[k].carry();
  }
  return sums;
}

std::vector<float> SetsOnHost::predictions(std::size_t set, LinkFunction link) {
  const Dataset& data = rows_of(set);
  std::vector<float> values(data.rows() * outputs());
  transform(link, {data.base_margins.data(), data.rows(), outputs(), data.rows()},
            {values.data(), data.rows(), outputs(), data.rows()});
  return values;
}

}  // namespace treering
