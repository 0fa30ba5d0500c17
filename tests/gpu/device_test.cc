// The GPU device against the CPU device, which the naive trainer checks in its turn.

#include "device_support.h"

namespace treering {
namespace {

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

// With little memory there is no column-major copy, and the rows are partitioned from the panels,
// which are then on the host.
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
