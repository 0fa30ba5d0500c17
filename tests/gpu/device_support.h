#pragma once

// Trains one problem on any layout of GPUs and CPUs.

#include <functional>
#include <random>

#include "cpu/cpu_device.h"
#include "gpu/worker_gpus.h"
#include "gpu_support.h"
#include "learn/trainer.h"
#include "model/model_file.h"
#include "unit/problem.h"

namespace treering {

struct Outcome {
  std::string model;
  std::vector<double> scores;
  std::size_t nodes = 0;
  std::string streaming;  // the last rank's notice

  bool operator==(const Outcome& other) const {
    return model == other.model && scores == other.scores;
  }
};

struct Cluster {
  std::vector<std::int32_t> gpus = {1};  // by rank
  gpu::Tuning tuning{.upload_bytes = 1U << 16};
  std::string transport = "none";  // the one to expect
  bool dense = false;              // otherwise every other piece of the rows is sparse
  std::function<void(Params&)> between_rounds;
};

inline Outcome outcome_of(const Trainer& trainer) {
  Outcome outcome{to_json(model_of(trainer))};
  for (const RoundRecord& record : trainer.records()) {
    // The score of a set with one class is NaN, which would never compare equal.
    for (const double score : record.scores) outcome.scores.push_back(is_nan(score) ? -1 : score);
    for (const Tree& tree : record.trees) outcome.nodes += tree.nodes.size();
  }
  return outcome;
}

// Shares are uneven, and from three workers up the first one is empty.
inline Outcome train(const Problem& problem, const Cluster& cluster) {
  const std::size_t workers = cluster.gpus.size();
  std::mt19937_64 random(workers);
  std::vector<std::size_t> edges = {0, problem.rows()};
  while (edges.size() <= workers)
    edges.push_back(edges.size() == 3 ? 0 : random() % problem.rows());
  std::ranges::sort(edges);
  std::vector<Outcome> outcomes(workers);
  const TuningScope scope(cluster.tuning);
  run_job(workers, [&](Group& group) {
    const std::int32_t count = cluster.gpus[group.rank()];
    ThreadPool pool(2);
    gpu::WorkerGpus gpus({.wanted = true, .count = count});
    gpus.place(group);
    if (gpus.count() != static_cast<std::size_t>(count)) throw Error(gpus.warning());
    Trainer trainer(problem.params, {},
                    problem.share({edges[group.rank()], edges[group.rank() + 1]}, cluster.dense),
                    count > 0 ? gpus.device(pool) : cpu_device(pool, choose_kernels()), pool);
    trainer.synchronise(group);
    const auto connection = gpus.connect(group);
    EXPECT_EQ(gpus.transport_name(), cluster.transport) << gpus.transport_notice();
    for (Params params = problem.params; trainer.records().size() < problem.rounds;) {
      trainer.boost(group);
      if (!cluster.between_rounds) continue;
      cluster.between_rounds(params);
      EXPECT_FALSE(trainer.set_params(params)) << "The device must stay.";
    }
    outcomes[group.rank()] = outcome_of(trainer);
    outcomes[group.rank()].streaming = gpus.streaming_notice();
    group.barrier();
  });
  EXPECT_EQ(std::ranges::count(outcomes, outcomes[0]), std::ssize(outcomes));
  return outcomes.back();
}

inline Outcome on_cpu(const Problem& problem) { return train(problem, {.gpus = {0}}); }

inline Problem with_all_metrics(Problem problem) {
  problem.params.metrics = all_metrics(problem.params);
  return problem;
}

// Every column follows `value(random)`, and the label depends on the first few.
template <class Value>
Problem uniform_table(std::size_t rows, std::uint32_t features, Value value) {
  Problem problem(0, 0);
  problem.params = {.max_depth = 3};
  problem.rounds = 2;
  problem.schema = {.features = features};
  std::mt19937 random(features);
  for (std::size_t row = 0; row < rows; ++row) {
    float label = 0;
    for (std::uint32_t feature = 0; feature < features; ++feature) {
      const float x = problem.values.emplace_back(value(random));
      if (!is_nan(x) && (feature < 3 || feature + 2 > features)) label += std::sin(x);
    }
    problem.labels.push_back(label);
  }
  return problem;
}

inline float continuous(std::mt19937& random) {
  return static_cast<float>(random() % 100'000) / 20'000;
}

}  // namespace treering
