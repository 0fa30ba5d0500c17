// The GPU device against the CPU device, which the naive trainer checks in its turn.

#include <functional>
#include <random>

#include "cpu/cpu_device.h"
#include "gpu/worker_gpus.h"
#include "gpu_support.h"
#include "learn/trainer.h"
#include "model/model_file.h"
#include "unit/problem.h"

namespace treering {
namespace {

struct Outcome {
  std::string model;
  std::vector<double> scores;
  std::size_t nodes = 0;

  bool operator==(const Outcome&) const = default;
};

struct Cluster {
  std::vector<std::int32_t> gpus = {1};  // by rank
  gpu::Tuning tuning{.upload_bytes = 1U << 16};
  std::string transport = "none";  // the one to expect
  bool dense = false;              // otherwise every other piece of the rows is sparse
  std::function<void(Params&)> between_rounds;
};

Outcome outcome_of(const Trainer& trainer) {
  Outcome outcome{to_json(model_of(trainer))};
  for (const RoundRecord& record : trainer.records()) {
    // The score of a set with one class is NaN, which would never compare equal.
    for (const double score : record.scores) outcome.scores.push_back(is_nan(score) ? -1 : score);
    for (const Tree& tree : record.trees) outcome.nodes += tree.nodes.size();
  }
  return outcome;
}

// Shares are uneven, and from three workers up the first one is empty.
Outcome train(const Problem& problem, const Cluster& cluster) {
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
    group.barrier();
  });
  EXPECT_EQ(std::ranges::count(outcomes, outcomes[0]), std::ssize(outcomes));
  return outcomes[0];
}

Outcome on_cpu(const Problem& problem) { return train(problem, {.gpus = {0}}); }

Problem with_all_metrics(Problem problem) {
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

float continuous(std::mt19937& random) { return static_cast<float>(random() % 100'000) / 20'000; }

TEST(GpuDevice, GivesTheBytesOfTheCpuForEveryObjectiveAndWayToGrow) {
  for (std::uint32_t seed = 0; seed < 45 * effort(); ++seed) {
    Problem problem = with_all_metrics(Problem::varied(seed, 50 + seed % 100 * 4));
    problem.rounds = 2;
    ASSERT_TRUE(train(problem, {}) == on_cpu(problem)) << "seed " << seed;
  }
}

TEST(GpuDevice, GivesTheBytesOfTheCpuForRandomTablesAndParameters) {
  std::size_t nodes = 0;
  for (std::uint32_t seed = 0; seed < 60 * effort(); ++seed) {
    Problem problem =
        with_all_metrics(Problem(seed, seed % 10 == 0 ? 1 + seed / 10 : 20 + seed * 6));
    problem.rounds = 2;
    const Outcome expected = on_cpu(problem);
    ASSERT_TRUE(train(problem, {}) == expected) << "seed " << seed;
    nodes += expected.nodes;
  }
  EXPECT_GT(nodes, 2000U);
}

TEST(GpuDevice, GivesThemAcrossTilesAndSharesOfRows) {
  for (std::uint32_t seed = 1000; seed < 1005 + effort(); ++seed) {
    Problem problem = with_all_metrics(Problem(seed, 9000 * std::size_t{effort()}));
    problem.rounds = 2;
    if (effort() == 1) problem.params.max_depth = 3;
    ASSERT_TRUE(train(problem, {}) == on_cpu(problem)) << "seed " << seed;
  }
}

// 227 KiB holds a panel, 64 KiB half of one, and 1 KiB leaves only global memory.
TEST(GpuDevice, GivesThemForAnySizeOfSharedMemory) {
  const auto mostly_missing = [](std::mt19937& random) {
    return random() % 6 == 0 ? continuous(random) : kMissing;
  };
  for (const Problem& problem : {uniform_table(3000 * std::size_t{effort()}, 35, continuous),
                                 uniform_table(5000 * std::size_t{effort()}, 35, mostly_missing)}) {
    const Outcome expected = on_cpu(problem);
    for (const std::size_t kibibytes : {227U, 64U, 1U}) {
      EXPECT_TRUE(train(problem, {.tuning = {.shared_bytes = kibibytes << 10}}) == expected)
          << kibibytes;
    }
  }
}

// With little memory there is no column-major copy, and the rows are partitioned from the panels.
TEST(GpuDevice, GivesThemForPanelsOfEveryShapeWithAndWithoutACopyByColumn) {
  const auto some_missing = [](std::mt19937& random) {
    return random() % 9 == 0 ? kMissing : continuous(random);
  };
  for (const auto& [features, bins] :
       {std::pair(5U, 256U), {13U, 256U}, {60U, 40U}, {7U, 600U}, {13U, 400U}, {9U, 1100U}}) {
    Problem problem = uniform_table(1300 * std::size_t{effort()}, features,
                                    bins % 200 == 0 || bins < 300 ? +some_missing : continuous);
    problem.params.max_bin = bins;
    problem.rounds = 1;
    const Outcome expected = on_cpu(problem);
    EXPECT_TRUE(train(problem, {.dense = true}) == expected) << features << " of " << bins;
    EXPECT_TRUE(train(problem, {.tuning = {.memory_bytes = 1000}, .dense = true}) == expected)
        << features << " of " << bins;
  }
}

// Five trees grow together, then two at a time, and then each is guided by the host.
TEST(GpuDevice, GivesThemForClassesThatSampleTheirOwnColumns) {
  Problem problem = uniform_table(700 * std::size_t{effort()}, 70, continuous);
  for (float& label : problem.labels)
    label = static_cast<float>(static_cast<int>(std::abs(label) * 3) % 5);
  problem.params = {.objective = Objective::kSoftprob, .max_depth = 3, .max_bin = 24};
  for (const float fraction : {0.1F, 0.95F}) {
    problem.params.colsample_bytree = fraction;
    const Outcome expected = on_cpu(problem);
    for (const std::uint32_t histograms : {100U, 4U, 1U}) {
      problem.params.max_cached_hist_node = histograms;
      EXPECT_TRUE(train(problem, {}) == expected) << fraction << " with " << histograms;
    }
  }
}

TEST(GpuDevice, GivesThemForGradientsAtTheEndsOfTheRangeOfFloats) {
  for (const float size : {1e-42F, 1e-25F, 1e30F}) {
    Problem problem = uniform_table(300, 3, continuous);
    for (std::size_t row = 0; row < problem.rows(); ++row)
      problem.weights.push_back(row % 3 == 0 ? size * 1e-3F : size);
    problem.params.lambda = problem.params.min_child_weight = 0;
    EXPECT_TRUE(train(problem, {}) == on_cpu(problem)) << size;
  }
}

// A round computes and sums the next one's gradients. Over these rounds their scale sometimes stays
// and sometimes shrinks, and a new weight for positives makes them useless.
TEST(GpuDevice, GivesThemWhenGradientsAreComputedARoundEarly) {
  Problem problem = uniform_table(2500, 3, continuous);
  for (float& label : problem.labels) label = label > 0.5F ? 1 : 0;
  problem.rounds = 8;
  const auto weigh_positives = [](Params& params) { params.scale_pos_weight += 0.25F; };
  for (const Objective objective : {Objective::kSquaredError, Objective::kLogistic}) {
    problem.params = {.objective = objective, .max_depth = 2};
    EXPECT_TRUE(train(problem, {}) == on_cpu(problem));
    EXPECT_TRUE(train(problem, {.between_rounds = weigh_positives}) ==
                train(problem, {.gpus = {0}, .between_rounds = weigh_positives}));
  }
  problem.params.objective = Objective::kSquaredError;
  for (std::size_t row = 0; row < problem.rows(); ++row)
    problem.labels[row] = problem.values[3 * row] > 2.5F ? 100 : 0;
  EXPECT_TRUE(train(problem, {}) == on_cpu(problem)) << "with gradients that shrink quickly";
}

// Short runs are selected from the ends, and long ones need all categories sorted.
TEST(GpuDevice, GivesThemForShortAndLongRunsOfManyCategories) {
  constexpr std::uint32_t kCategories = 1500;
  Problem problem = uniform_table(
      4000, 2, [](std::mt19937& random) { return static_cast<float>(random() % kCategories); });
  problem.schema.info.resize(2, {.categorical = true});
  for (FeatureInfo& info : problem.schema.info) {
    for (std::uint32_t i = 0; i < kCategories; ++i)
      info.categories.names.push_back(fmt::format("{:04}", i));
  }
  problem.rounds = 1;
  for (const std::uint32_t longest : {64U, 700U}) {
    problem.params.max_cat_threshold = longest;
    EXPECT_TRUE(train(problem, {}) == on_cpu(problem)) << longest;
    // Many categories then have the same weight.
    for (float& label : problem.labels) label = label > 0 ? 1 : 0;
  }
  problem.params.max_cat_threshold = 64;
  // The columns are in panels, have cells only for partitioning, and have no cells.
  for (const gpu::Tuning& tuning : {gpu::Tuning{},
                                    {.shared_bytes = 1U << 16},
                                    {.shared_bytes = 1U << 16, .memory_bytes = 1000}})
    EXPECT_TRUE(train(problem, {.tuning = tuning}) == on_cpu(problem));
}

TEST(GpuDevice, GivesThemForLevelsOfOverAThousandNodes) {
  Problem problem = uniform_table(2500 * std::size_t{effort()}, 2, continuous);
  for (std::size_t row = 0; row < problem.rows(); ++row)
    problem.labels[row] = problem.values[2 * row] + problem.values[2 * row + 1];
  problem.params = {.lambda = 0, .min_child_weight = 0, .max_depth = 11, .max_bin = 48};
  problem.rounds = 1;
  const Outcome expected = on_cpu(problem);
  EXPECT_GT(expected.nodes, 2300U);
  EXPECT_TRUE(train(problem, {}) == expected);
}

// So many rows could fill more nodes than 16 bits can number.
TEST(GpuDevice, GivesThemWhereRowsNeedWidePositions) {
  Problem problem = uniform_table(33'000, 1, continuous);
  problem.params = {.gamma = 100, .max_depth = effort() > 1 ? 17U : 0U, .max_bin = 8};
  problem.rounds = 1;
  EXPECT_TRUE(train(problem, {}) == on_cpu(problem));
}

TEST(GpuDevice, GivesThemForATreeThatOutgrowsItsFirstMemory) {
  Problem problem = uniform_table(1500 * std::size_t{effort()} * effort(), 2, continuous);
  problem.params = {.lambda = 0,
                    .min_child_weight = 0,
                    .max_depth = 0,
                    .max_bin = 64,
                    .max_cached_hist_node = 40 * effort()};
  problem.rounds = 1;
  const Outcome expected = on_cpu(problem);
  EXPECT_GT(expected.nodes, 1500U);
  EXPECT_TRUE(train(problem, {}) == expected);
}

TEST(GpuDevice, GivesThemWithNothingToSplitOn) {
  const Problem problem = uniform_table(100, 3, [](std::mt19937& /*random*/) { return 1.0F; });
  EXPECT_TRUE(train(problem, {}) == on_cpu(problem));
}

TEST(GpuDevice, RefusesAGradientThatIsNotFinite) {
  Problem problem = uniform_table(100, 3, continuous);
  problem.labels[57] = 3e38F;
  problem.weights.assign(100, 1e5F);
  Group alone;
  ThreadPool pool(1);
  gpu::WorkerGpus gpus({.wanted = true});
  gpus.place(alone);
  ASSERT_EQ(gpus.count(), 1U);
  Trainer trainer(problem.params, {}, problem.share({0, 100}), gpus.device(pool), pool);
  trainer.synchronise(alone);
  const auto connection = gpus.connect(alone);
  EXPECT_TRUE(mentions(message_of<InputError>([&] { trainer.boost(alone); }), {"not finite"}));
}

using Layouts = OverEachTransport;
INSTANTIATE_TEST_SUITE_P(Gpu, Layouts, each_transport(), transport_name);

TEST_P(Layouts, GiveTheBytesOfTheCpu) {
  const std::vector<std::vector<std::int32_t>> layouts = {
      {1, 1, 1, 1}, {2, 2}, {1, 3}, {4}, {0, 2, 1}};
  for (std::uint32_t i = 0; i < 10; ++i) {
    Problem problem = with_all_metrics(Problem(2000 + i, i == 3 ? 3 : 600 * std::size_t{effort()}));
    problem.rounds = 2;
    problem.params.max_depth = 3;
    Cluster cluster{layouts[i % layouts.size()]};
    if (cluster.gpus.size() > 1) cluster.transport = nccl() ? "shm" : "tcp";
    if (nccl() && cluster.gpus[0] > 0) cluster.transport = "nccl";
    ASSERT_TRUE(train(problem, cluster) == on_cpu(problem)) << "case " << i;
  }
}

}  // namespace
}  // namespace treering
