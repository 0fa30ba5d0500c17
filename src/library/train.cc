#include "treering/train.h"

#include "base/log.h"
#include "gpu/device_guard.h"
#include "library/transpose.h"
#include "train/driver.h"

namespace treering {
namespace {

// Builds the model up, and calls the user's functions.
class Builder final : public Observer {
 public:
  Builder(const Training& training, const Params& params)
      : training_(training), model_(training.start ? *training.start->model() : Model{}) {
    forget_best_round(model_);
    const std::vector<MetricSpec> metrics = params.metrics_or_default();
    if (training.early_stopping == 0) return;
    if (training.validation.empty() || (metrics.empty() && !training.metric))
      refuse("early stopping needs a validation set and a metric to watch");
    const bool rising =
        training.metric ? training.metric->higher_is_better : metrics.back().higher_is_better();
    early_stopping_.emplace(training.early_stopping, rising);
  }

  Model take() { return std::move(model_); }

  void describe(std::size_t /*fold*/, const Params& params, const Schema& schema,
                const std::vector<float>& base_score) override {
    describe_training(model_, params, schema, base_score);
  }

  void add_round(std::size_t /*fold*/, std::span<const Tree> trees,
                 std::span<const SetScore> scores) override {
    model_.add_round(trees);
    scores_.clear();
    for (const auto& [set, metric, value] : scores)
      scores_.push_back({training_.validation[set - 1].first, metric, value});
  }

  Model model(std::size_t /*fold*/) override { return model_; }

  bool before_round() override { return false; }

  bool after_round() override {
    const std::size_t round = model_.rounds() - 1;
    const bool stalled = has_stalled(round);
    const gpu::CallersDevice callers;
    return (training_.after_round && training_.after_round(round, scores_)) || stalled;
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
                                 const Table* /*given*/) override {
    const Training::Metric& own = training_.metric.value();
    const gpu::CallersDevice callers;
    return {{own.name,
             own.score(transposed({predictions.data, predictions.rows * predictions.outputs},
                                  rows.rows()),
                       transposed(rows.labels, rows.rows()), rows.weights, rows.query_starts)}};
  }

  void warn(const std::string& text) override { log_notice(text); }

 private:
  bool has_stalled(std::size_t round) {
    if (!early_stopping_) return false;
    const Training::Score& score = scores_.back();
    early_stopping_->add(round, fmt::format("{}-{}", score.set, score.metric), score.value);
    if (const auto& best = early_stopping_->best())
      note_best_round(model_, best->round, best->score);
    return early_stopping_->has_stalled();
  }

  const Training& training_;
  Model model_;
  std::vector<Training::Score> scores_;
  std::optional<EarlyStopping> early_stopping_;
};

}  // namespace

Booster train(Communicator& job, const Parameters& parameters, const Matrix& rows,
              const Training& training) {
  const gpu::DeviceGuard guard;
  Fold fold{.sets = {{"train", rows.table()}},
            .custom_metric = training.metric.has_value(),
            .start = training.start ? training.start->model() : nullptr};
  fold.params = read_params(parameters, fold.start.get(), training.objective != nullptr,
                            !training.validation.empty());
  for (const auto& [name, matrix] : training.validation)
    fold.sets.push_back({name, matrix.table()});
  Builder builder(training, fold.params);
  Driver({std::move(fold)}).advance(job.job(), training.rounds, builder);
  return Booster(std::make_shared<Model>(builder.take()));
}

Booster train(const Parameters& parameters, const Matrix& rows, const Training& training) {
  Communicator alone{Alone{}};
  return train(alone, parameters, rows, training);
}

}  // namespace treering
