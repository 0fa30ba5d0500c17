#include "treering/train.h"

#include "base/transpose.h"
#include "gpu/device_guard.h"
#include "io/local_path.h"
#include "train/driver.h"
#include "train/observers/early_stopping.h"
#include "train/observers/progress_display.h"
#include "train/sources/table_source.h"

namespace treering {
namespace {

// Calls the user's functions.
class LibraryFront final : public SingleModelFront, public Observer {
 public:
  LibraryFront(const Training& training, const std::shared_ptr<const Model>& start)
      : SingleModelFront(start), training_(training) {
    edit_model(0, forget_best_round);
  }

  bool may_miss_rounds() const override { return !training_.after_round && !training_.metric; }

  bool after_round(const FinishedRound& round) override {
    if (!training_.after_round) return false;
    std::vector<Training::Score> scores;
    for (const auto& [set, metric, value] : round.scores[0])
      scores.push_back({round.set_names[set], metric, value});
    const gpu::CallersDevice callers;
    return training_.after_round(round.number, scores);
  }

  CustomGradients objective(std::size_t /*fold*/, const SharedValues& margins,
                            std::size_t outputs) override {
    std::vector<float> gradients(margins.size());
    std::vector<float> hessians(margins.size());
    const gpu::CallersDevice callers;
    training_.objective(transposed(margins, margins.size() / outputs), gradients, hessians);
    return {transposed(gradients, outputs), transposed(hessians, outputs)};
  }

  std::vector<NamedScore> metric(std::size_t /*fold*/, std::size_t /*set*/,
                                 Scores<const float> predictions, const Dataset& rows,
                                 const Table* /*annotations*/) override {
    const Training::Metric& own = training_.metric.value();
    const gpu::CallersDevice callers;
    return {{own.name,
             own.score(transposed({predictions.data, predictions.rows * predictions.outputs},
                                  rows.rows()),
                       transposed(rows.labels, rows.rows()), rows.weights, rows.query_starts)}};
  }

 private:
  const Training& training_;
};

std::optional<std::string> path_if_given(const std::string& path) {
  return path.empty() ? std::nullopt : std::optional(path_or_url(path));
}

}  // namespace

Booster train(Communicator& job, const Parameters& parameters, const Matrix& rows,
              const Training& training) {
  const gpu::DeviceGuard guard;
  std::vector<NamedTable> sets = {{"train", rows.table()}};
  for (const auto& [name, matrix] : training.validation) sets.push_back({name, matrix.table()});
  const std::shared_ptr<const Model> start = training.start ? training.start->model() : nullptr;
  Driver driver({{.parameters = parameters,
                  .source = table_source(std::move(sets)),
                  .start = start,
                  .custom_objective = training.objective != nullptr,
                  .custom_metric = training.metric.has_value()}},
                {.checkpoint_dir = path_if_given(training.checkpoint_dir),
                 .report = path_if_given(training.report),
                 .trace = path_if_given(training.trace)});
  LibraryFront front(training, start);
  ProgressDisplay bar(training.early_stopping > 0);
  StopEarly stop_early(
      front, training.early_stopping,
      training.metric ? std::optional(training.metric->higher_is_better) : std::nullopt);
  std::vector<Observer*> observers;
  if (training.early_stopping > 0) {
    if (training.validation.empty() ||
        (driver.params(0).metrics_or_default().empty() && !training.metric))
      refuse("early stopping needs a validation set and a metric to watch");
    observers.push_back(&stop_early);
  }
  if (training.progress) observers.push_back(&bar);
  observers.push_back(&front);
  driver.advance(job.job(), training.rounds, front, observers);
  return Booster(front.model(0));
}

Booster train(const Parameters& parameters, const Matrix& rows, const Training& training) {
  Communicator alone{Alone{}};
  return train(alone, parameters, rows, training);
}

}  // namespace treering
