#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/fixed_point.h"
#include "base/threads.h"
#include "dataset/dataset.h"
#include "dataset/row_order.h"
#include "learn/metrics/losses.h"
#include "learn/metrics/metric_spec.h"
#include "learn/metrics/ranking.h"
#include "learn/params/params.h"
#include "model/model.h"

namespace treering {

// Whether a metric is a mean over the queries of a set that has some.
inline bool is_by_query(const MetricSpec& metric, std::size_t outputs) {
  return metric.is_over_queries() || (metric.is_area() && outputs == 1);
}

// Where one worker's rows of a set lie among all workers' rows, and what those have.
struct SetLocation {
  bool alone = true;  // there is no other worker
  bool has_queries = false;
  bool has_weights = false;
  std::vector<Stretch> stretches;  // all workers' together number the set's rows from 0, once each
};

// One worker's margins for some sets, as metrics need them.
class ScoredSets {
 public:
  using VisitRanks = std::function<void(std::span<const Rank>)>;

  virtual ~ScoredSets() = default;

  // Called on all ranks for each new group, if a metric needs an order. See `score_all_rows`.
  virtual void locate(std::size_t set, const SetLocation& location) = 0;

  // The sums of `row_loss` over a set: as many as the metric says.
  virtual std::vector<ExactSum> sum_losses(std::size_t set, RowMetric metric) = 0;

  // Over this worker's queries, of which it must have some: the sum of their weighted scores, and
  // that of their weights.
  virtual std::array<ExactSum, 2> sum_queries(std::size_t set, const MetricSpec& metric) = 0;

  // Collective. A metric that needs the order of all workers' rows, if the devices can work it out
  // among themselves. Either all ranks get a value or none does, and none for any other metric.
  virtual std::optional<double> score_all_rows(std::size_t set, const MetricSpec& metric) = 0;

  // A set's margins after a link, output by output, for what only the host can do.
  virtual std::vector<float> predictions(std::size_t set, Link link) = 0;

  // For each output in turn, visits a set's rows in ascending order of their predictions.
  virtual void rank(std::size_t set, double weight_scale, const VisitRanks& visit) = 0;
};

inline Labels labels_of(const Dataset& data) {
  return {{data.labels.data(), data.rows(), data.targets, data.rows()},
          data.weights.empty() ? nullptr : data.weights.data()};
}

// Makes a set's base margins the model's margins, which they are where training goes on from it.
void add_model(const Model& model, std::size_t features, Dataset& data, ThreadPool& pool);

// Sets whose margins are in the host's memory, where they are ordered from their `predictions`.
class OrderedOnHost : public ScoredSets {
 public:
  OrderedOnHost(std::span<const Dataset> sets, std::size_t outputs, const Params& params,
                ThreadPool& pool)
      : sets_(sets), outputs_(outputs), params_(params), pool_(pool) {}

  void locate(std::size_t /*set*/, const SetLocation& /*location*/) final {}
  std::array<ExactSum, 2> sum_queries(std::size_t set, const MetricSpec& metric) final;
  std::optional<double> score_all_rows(std::size_t /*set*/, const MetricSpec& /*metric*/) final {
    return std::nullopt;
  }
  void rank(std::size_t set, double weight_scale, const VisitRanks& visit) final;

 protected:
  const Dataset& rows_of(std::size_t set) const { return sets_[set]; }
  std::size_t outputs() const { return outputs_; }
  const Params& params() const { return params_; }

 private:
  std::span<const Dataset> sets_;
  std::size_t outputs_;
  const Params& params_;
  ThreadPool& pool_;
};

// Sets whose margins are their base margins. It needs no bins and no device.
class SetsOnHost final : public OrderedOnHost {
 public:
  using OrderedOnHost::OrderedOnHost;

  std::vector<ExactSum> sum_losses(std::size_t set, RowMetric metric) override;
  std::vector<float> predictions(std::size_t set, Link link) override;
};

}  // namespace treering
