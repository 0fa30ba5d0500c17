#include "treering/learner.h"

#include "base/log.h"
#include "base/text.h"
#include "base/transpose.h"
#include "gpu/device_guard.h"
#include "train/learner.h"

namespace treering {

struct Learner::State {
  State(Communicator* its_job, const Parameters& parameters, const std::optional<Booster>& start)
      : job(its_job), learner(start ? start->model() : std::make_shared<Model>()) {
    learner.set_params(parameters);
  }

  // Without a job, each call gets a new job of one, so that an error does not outlast the call.
  template <class Call>
  auto in_job(const Call& call) {
    const gpu::DeviceGuard guard;
    if (job != nullptr) return call(job->job());
    Communicator alone{Alone{}};
    return call(alone.job());
  }

  void update(const Matrix& rows, std::size_t rounds, const CustomObjective& objective) {
    const std::vector<std::string> warnings =
        in_job([&](Job& own) { return learner.update(own, rows.table(), rounds, objective); });
    for (const std::string& warning : warnings) log_notice(warning);
  }

  Communicator* job;
  engine::Learner learner;
};

Learner::Learner(const Parameters& parameters, const std::optional<Booster>& start)
    : state_(std::make_unique<State>(nullptr, parameters, start)) {}
Learner::Learner(Communicator& job, const Parameters& parameters,
                 const std::optional<Booster>& start)
    : state_(std::make_unique<State>(&job, parameters, start)) {}
Learner::Learner(Learner&& other) noexcept = default;
Learner& Learner::operator=(Learner&& other) noexcept = default;
Learner::~Learner() = default;

void Learner::set_parameters(const Parameters& parameters) {
  state_->learner.set_params(parameters);
}

void Learner::update(const Matrix& rows) { state_->update(rows, 1, {}); }

std::vector<float> Learner::margins(const Matrix& rows) {
  // The base score is that of a custom objective, which is not called without a round.
  if (state_->learner.model()->outputs() == 0)
    state_->update(rows, 0, [](const SharedValues&, std::size_t) { return CustomGradients{}; });
  return predict(rows, {Predicting::What::kMargins});
}

void Learner::boost(const Matrix& rows, std::span<const float> gradients,
                    std::span<const float> hessians) {
  state_->update(rows, 1, [&](const SharedValues& margins, std::size_t outputs) {
    if (gradients.size() != margins.size() || hessians.size() != margins.size()) {
      refuse("boost was given {} and {}, but needs {} of each: one for each row and output",
             count_of(gradients.size(), "gradient"), count_of(hessians.size(), "hessian"),
             margins.size());
    }
    return CustomGradients{transposed(gradients, outputs), transposed(hessians, outputs)};
  });
}

std::vector<Training::Score> Learner::evaluate(
    const std::vector<std::pair<std::string, Matrix>>& sets) {
  if (sets.empty()) return {};
  EvaluationRequest request;
  for (const auto& [name, matrix] : sets) request.sets.push_back({name, matrix.table()});
  const Evaluation found =
      state_->in_job([&](Job& job) { return state_->learner.evaluate(job, request); });
  if (!found.warning.empty()) log_notice(found.warning);
  std::vector<Training::Score> scores;
  scores.reserve(found.scores.size());
  for (const auto& [set, metric, value] : found.scores)
    scores.push_back({sets[set].first, metric, value});
  return scores;
}

std::vector<float> Learner::predict(const Matrix& rows, const Predicting& options) const {
  return booster().predict(rows, options);
}

Booster Learner::booster() const { return Booster(state_->learner.served_model()); }

}  // namespace treering
