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

// Returns true if the metric is a mean over queries, provided that the set has queries.
inline bool is_by_query(const MetricSpec& metric, std::size_t outputs) {
  return metric.is_over_queries() || (metric.is_area() && outputs == 1);
}

// Where one worker's rows lie within the whole set, and what the whole set has.
struct SetLocation {
  bool alone = true;  // true if there is no other worker
  bool has_queries = false;
  bool has_weights = false;
  std::vector<Stretch> stretches;  // this worker's global rows, renumbered from 0 without gaps
  std::size_t kept_bytes = 0;      // of the histogram budget that all ranks have agreed on
};

// One worker's margins for the evaluation sets. It computes the local part of each metric on the
// device that holds the margins, and Scoring combines the workers' results.
class ScoredSets {
 public:
  using VisitCurve = std::function<void(std::span<const CurveStep>)>;

  virtual ~ScoredSets() = default;

  // Every rank calls this in each generation, if a metric must sort the rows; see `score_all_rows`.
  virtual void locate(std::size_t set, const SetLocation& location) = 0;

  // Returns the `metric.sums(outputs)` sums of `row_loss` over this worker's rows.
  virtual std::vector<ExactSum> sum_losses(std::size_t set, RowMetric metric) = 0;

  // Returns the sum of the weighted scores of this worker's queries, and the sum of their weights.
  // The worker must have queries.
  virtual std::array<ExactSum, 2> sum_queries(std::size_t set, const MetricSpec& metric) = 0;

  // Collective. Computes a metric that sorts all workers' rows, if the devices can do that among
  // themselves. Either all ranks get a value or none does. Other metrics never get one.
  virtual std::optional<double> score_all_rows(std::size_t set, const MetricSpec& metric) = 0;

  // Copies a set's margins to the host, after the link function and output by output.
  virtual std::vector<float> predictions(std::size_t set, LinkFunction link) = 0;

  // For each output in turn, visits a set's rows in ascending order of their predictions.
  virtual void rank(std::size_t set, double weight_scale, const VisitCurve& visit) = 0;
};

inline Labels labels_of(const Dataset& data) {
  return {{data.labels.data(), data.rows(), data.targets, data.rows()},
          data.weights.empty() ? nullptr : data.weights.data()};
}

// Adds a model's margins to the set's base margins, so that training can continue from that model.
void add_model(const Model& model, const Schema& schema, Dataset& data, ThreadPool& pool);

// The base of implementations that keep margins in host memory, and sort `predictions` there.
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
  void rank(std::size_t set, double weight_scale, const VisitCurve& visit) final;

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

// Scores sets by their base margins alone, and so needs neither bins nor a device.
class SetsOnHost final : public OrderedOnHost {
 public:
  using OrderedOnHost::OrderedOnHost;

  std::vector<ExactSum> sum_losses(std::size_t set, RowMetric metric) override;
  std::vector<float> predictions(std::size_t set, LinkFunction link) override;
};

}  // namespace treering
