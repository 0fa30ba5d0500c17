#include "learn/scored_sets.h"

#include "learn/auc.h"
#include "model/predictor.h"

namespace treering {

void add_model(const Model& model, std::size_t features, Dataset& data, ThreadPool& pool) {
  constexpr std::size_t kRowsPerTask = 1024;
  std::vector<float>& values = data.base_margins.edit();
  if (values.empty()) {
    for (const float score : model.base_score)
      values.insert(values.end(), data.rows(), base_margin(model.objective, score));
  }
  const Scores<float> margins{values.data(), data.rows(), model.outputs(), data.rows()};
  std::vector predictors(pool.size(), Predictor(features));
  pool.run_ranges(data.rows(), kRowsPerTask, [&](Range range, std::size_t thread) {
    data.for_each_run(range, [&](const Rows& rows, std::size_t first, std::uint64_t /*global*/) {
      predictors[thread].add_trees(model.trees, rows, margins.slice(first, rows.count));
    });
  });
}

std::vector<ExactSum> SetsOnHost::sum_losses(std::size_t set, RowMetric metric) {
  const std::vector<float> values = predictions(set, metric.link(loss_.objective));
  const Labels labels = labels_of(sets_[set]);
  const Scores<const float> scores{values.data(), labels.values.rows, outputs_, labels.values.rows};
  std::vector<ExactSum> sums(metric.sums(outputs_));
  for (std::size_t k = 0; k < sums.size(); ++k) {
    for (std::size_t i = 0; i < scores.rows; ++i) {
      const LossRow row{scores.output(k)[i], labels.of(k)[i], labels.upper_bounds()[i], k};
      sums[k].add(row_loss(metric, loss_, scores, i, row, labels.weight(i)));
    }
    sums[k].carry();
  }
  return sums;
}

std::vector<float> SetsOnHost::predictions(std::size_t set, Link link) {
  const Dataset& data = sets_[set];
  std::vector<float> values(data.rows() * outputs_);
  transform(link, {data.base_margins.data(), data.rows(), outputs_, data.rows()},
            {values.data(), data.rows(), outputs_, data.rows()});
  return values;
}

std::vector<Rank> SetsOnHost::rank(std::size_t set, double weight_scale) {
  return rank_rows(predictions(set, link_of(loss_.objective)), sets_[set].labels, sets_[set],
                   weight_scale);
}

}  // namespace treering
