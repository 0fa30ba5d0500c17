#pragma once

// Training one round at a time, in a loop of your own. See docs/cpp.md.

#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "treering/train.h"

namespace treering {

// A model that grows, with its parameters. It keeps the bins of its training rows and its margins
// on the matrices that it has seen, so each call costs one round, however many the model has. What
// it keeps for a matrix is freed with that matrix. Other threads may predict while one trains.
//
// Whatever has several values for a row goes row by row.
class Learner {
 public:
  // In this process alone. Rounds are added to a copy of `start`, if it is given.
  explicit Learner(const Parameters& parameters = {}, const std::optional<Booster>& start = {});
  // Without this, `Learner({{"eta", "1"}})` would be ambiguous.
  Learner(std::initializer_list<Parameters::value_type> parameters)
      : Learner(Parameters(parameters)) {}
  // As one worker of a job, which must outlive it. Every rank must make the same calls of `update`,
  // `boost`, `margins` and `evaluate`, each with its own rows.
  explicit Learner(Communicator& job, const Parameters& parameters = {},
                   const std::optional<Booster>& start = {});
  Learner(Learner&& other) noexcept;
  Learner& operator=(Learner&& other) noexcept;
  ~Learner();

  // They count from the next round. A trained model takes `objective` and `base_score` at once.
  void set_parameters(const Parameters& parameters);

  // Adds one round.
  void update(const Matrix& rows);

  // The margins that the next round starts from. An empty model first gets its base score.
  std::vector<float> margins(const Matrix& rows);

  // Adds one round, from a gradient and a hessian for each row and output.
  void boost(const Matrix& rows, std::span<const float> gradients, std::span<const float> hessians);

  // Set by set, each metric over all workers' rows.
  std::vector<Training::Score> evaluate(const std::vector<std::pair<std::string, Matrix>>& sets);

  std::vector<float> predict(const Matrix& rows, const Predicting& options = {}) const;

  // The model as it is now. If the result is still held at the next round, the model is copied.
  Booster booster() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace treering
