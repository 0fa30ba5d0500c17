#pragma once

// A booster's whole state: its model, its parameters, the training that its last `update` left off,
// and its margins on the tables that it has seen. So a loop of `update`, `evaluate` and `predict`
// costs one round in each turn, however many rounds the model has. Python's Booster and the
// library's Learner are fronts on it.
//
// Whatever is kept is checked against the model, the parameters and the table on each use, so no
// result depends on it. It is freed with the table. Threads may share a Learner: each call works on
// the model as it was when the call began, and only one may be an `update`.

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "collective/job.h"
#include "learn/device.h"
#include "learn/params/given_params.h"
#include "serve/served_model.h"
#include "train/evaluate.h"

namespace treering::engine {

// In the calls below, `defaults` are parameters that the Learner's own override.
class Learner {
 public:
  // The model has no outputs until it is trained. Others may share it, and see no later change.
  explicit Learner(std::shared_ptr<const Model> model = std::make_shared<Model>(),
                   GivenParams params = {});
  Learner(const Learner&) = delete;
  Learner& operator=(const Learner&) = delete;
  ~Learner();

  // The model as it is now. While a result is held, the next change must copy the model.
  std::shared_ptr<const Model> model() const;
  ServedModel served_model() const;

  // `edit` may add rounds, or drop the last ones, but must not change a tree that stays. Other
  // trees call for another Learner.
  void edit_model(const std::function<void(Model&)>& edit);

  GivenParams params() const;
  void edit_params(const std::function<void(GivenParams&)>& edit);

  // Adds to the parameters. A trained model takes `objective` and `base_score` at once.
  void set_params(const ParameterList& list);

  // The parameters for a training on these rows. See `GivenParams::for_training`.
  ParameterList training_params(const Table& rows, const ParameterList& defaults = {});

  // Collective, and one entry in the job's log. Adds rounds, with the parameters' objective unless
  // one is given. With 0 rounds, it only gives an empty model its outputs and its base score.
  // Returns the warnings in a job of one. In a larger job, the tracker shows them.
  std::vector<std::string> update(Job& job, const Table& rows, std::size_t rounds = 1,
                                  const CustomObjective& objective = {},
                                  const ParameterList& defaults = {});

  // Collective, and one entry in the job's log.
  Evaluation evaluate(Job& job, const EvaluationRequest& request,
                      const ParameterList& defaults = {});

  // The parameters choose the request's GPUs and threads.
  PredictionResult predict(const Table& rows, PredictionRequest request,
                           const ServedModel::Allocate& allocate,
                           const ParameterList& defaults = {}) const;

  // Frees all that is kept between calls.
  void reset();

 private:
  struct Training;
  struct Snapshot;
  class UpdateFront;

  Snapshot snapshot();
  std::shared_ptr<Training> prepare_training(const Snapshot& now, std::uint64_t job,
                                             const Table& rows, const ParameterList& params,
                                             bool is_custom);
  ParameterList params_over(const ParameterList& defaults) const;
  std::unique_ptr<Attachment<Training>> exchange_training(
      std::unique_ptr<Attachment<Training>> next);

  std::atomic<bool> is_updating_ = false;
  // It is never held while a user's function runs, or while a table or a training is freed.
  mutable std::mutex mutex_;
  ServedModel served_;
  std::uint64_t edits_ = 0;
  ModelFingerprint fingerprint_;
  GivenParams params_;
  std::unique_ptr<Attachment<Training>> training_;  // null while an `update` uses it
};

}  // namespace treering::engine
