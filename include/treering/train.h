#pragma once

// Training in a C++ program, alone or as one worker of a job. See docs/cpp.md.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "treering/booster.h"
#include "treering/collective.h"

namespace treering {

// XGBoost's, as in {{"objective", "binary:logistic"}, {"max_depth", "8"}}.
using Parameters = std::vector<std::pair<std::string, std::string>>;

// Whatever has several values for a row goes row by row. The functions run on every rank, and must
// make no collective call.
struct Training {
  struct Score {
    std::string set;
    std::string metric;
    double value = 0;
  };
  struct Metric {
    std::string name;
    // Gets all workers' rows of a set: margins under a custom objective, and else predictions.
    // `weights` and `query_starts` are empty if there are none.
    std::function<double(std::span<const float> predictions, std::span<const float> labels,
                         std::span<const float> weights,
                         std::span<const std::uint32_t> query_starts)>
        score;
    bool higher_is_better = false;
  };

  std::size_t rounds = 10;  // to add
  std::vector<std::pair<std::string, Matrix>> validation;
  std::size_t early_stopping = 0;  // rounds without a better last score; 0 for never
  std::optional<Booster> start;

  // For this worker's rows. Each row's values may depend on that row alone.
  std::function<void(std::span<const float> margins, std::span<float> gradients,
                     std::span<float> hessians)>
      objective;
  std::optional<Metric> metric;

  // Called once for each round, also for those that a restarted worker missed. If it returns true
  // on any rank, all stop.
  std::function<bool(std::size_t round, std::span<const Score> scores)> after_round;

  // As the command's options of these names; empty for none. A training that finds rounds in
  // `checkpoint_dir` goes on from them, and calls `after_round` for them too.
  std::string checkpoint_dir;
  std::string report;
  std::string trace;
  bool progress = false;  // shows one bar for the job, if it has a terminal
};

// Every rank calls it with its own rows, and gets the model that one process would get from all
// rows in rank order. Like the job's other calls, it outlasts the loss of workers.
Booster train(Communicator& job, const Parameters& parameters, const Matrix& rows,
              const Training& training = {});

// In this process alone.
Booster train(const Parameters& parameters, const Matrix& rows, const Training& training = {});

}  // namespace treering
