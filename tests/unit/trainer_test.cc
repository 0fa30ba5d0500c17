#include "learn/trainer.h"

#include <algorithm>
#include <cfenv>
#include <random>

#include "cpu_with_paging.h"
#include "host_layout.h"
#include "learn/metrics/auc.h"
#include "model/model_file.h"
#include "problem.h"
#include "support.h"

namespace treering {
namespace {

struct Outcome {
  std::string model;
  std::vector<double> scores;

  bool operator==(const Outcome&) const = default;
};

struct Layout {
  std::size_t workers = 1;
  std::size_t threads = 1;
  Kernels kernels = choose_kernels();
  std::size_t spare_bytes = BinnedMatrix::kSpareBytes;
  std::uint32_t page_seed = 0;
};

Outcome finish(Trainer& trainer, std::size_t rounds, Group& group) {
  trainer.synchronise(group);
  while (trainer.records().size() < rounds) trainer.boost(group);
  Outcome outcome{to_json(model_of(trainer))};
  for (const RoundRecord& record : trainer.records()) {
    // Training rows go down the trees as bins, and the same rows as raw values for validation.
    EXPECT_EQ(record.scores.front(), record.scores[record.scores.size() / 2]);
    // The score of a set with one class is NaN, which would never compare equal.
    for (const double score : record.scores) outcome.scores.push_back(is_nan(score) ? -1 : score);
  }
  return outcome;
}

// Shares are uneven, and from three workers up the first one is empty.
Outcome train(const Problem& problem, const Layout& layout = {}) {
  std::mt19937_64 random(layout.workers);
  std::vector<std::size_t> edges = {0, problem.rows()};
  while (edges.size() <= layout.workers)
    edges.push_back(edges.size() == 3 ? 0 : random() % problem.rows());
  std::ranges::sort(edges);
  std::vector<Outcome> outcomes(layout.workers);
  run_job(layout.workers, [&](Group& group) {
    ThreadPool pool(layout.threads);
    Trainer trainer(
        problem.params, {}, problem.share({edges[group.rank()], edges[group.rank() + 1]}),
        std::make_unique<CpuWithPaging>(pool, layout.kernels,
                                        CpuWithPaging::Shape{layout.spare_bytes, layout.page_seed}),
        pool);
    outcomes[group.rank()] = finish(trainer, problem.rounds, group);
  });
  EXPECT_EQ(std::ranges::count(outcomes, outcomes[0]), std::ssize(outcomes));
  return outcomes[0];
}

TEST(Trainer, AgreesWithTheNaiveOne) {
  std::size_t splits = 0;
  for (std::uint32_t seed = 0; seed < 150; ++seed) {
    const Problem problem(seed, seed % 10 == 0 ? 1 + seed / 10 : 20 + seed * 4);
    const Model expected = train_naively(problem);
    ASSERT_TRUE(train(problem).model == to_json(expected)) << "seed " << seed;
    for (const Tree& tree : expected.trees) splits += tree.nodes.size() / 2;
  }
  EXPECT_GT(splits, 5000U);
}

TEST(Trainer, AgreesWithTheNaiveOneForEveryObjectiveAndWayToGrow) {
  std::size_t splits = 0;
  for (std::uint32_t seed = 0; seed < 150; ++seed) {
    const Problem problem = Problem::varied(seed, 20 + seed * 2);
    const Model expected = train_naively(problem);
    ASSERT_TRUE(train(problem, {1 + seed % 4}).model == to_json(expected)) << "seed " << seed;
    for (const Tree& tree : expected.trees) splits += tree.nodes.size() / 2;
  }
  EXPECT_GT(splits, 2000U);
}

TEST(Trainer, GivesTheSameBytesWithPagedBinsForEveryObjectiveAndWayToGrow) {
  for (std::uint32_t seed = 1; seed < 100; ++seed) {
    const Problem problem =
        seed % 2 == 0 ? Problem(seed, 20 + seed * 9) : Problem::varied(seed, 20 + seed * 9);
    ASSERT_TRUE(train(problem, {.workers = 1 + seed % 3, .page_seed = seed}) == train(problem))
        << "seed " << seed;
  }
}

TEST(Trainer, GivesTheSameBytesOnEachSimdTargetForEveryObjective) {
  for (std::uint32_t seed = 0; seed < 45; ++seed) {
    Problem problem = Problem::varied(seed, 500);
    problem.params.metrics = all_metrics(problem.params);
    const Outcome reference = train(problem, {.kernels = available_kernels().back()});
    for (const Kernels& kernels : available_kernels()) {
      ASSERT_TRUE(train(problem, {2, 2, kernels}) == reference)
          << kernels.name << ", seed " << seed;
    }
  }
}

TEST(Functions, AreCloseToThePlatforms) {
  for (int step = -600; step <= 600; ++step) {
    const double x = step / 25.0 + 0.003;
    EXPECT_NEAR(wide_exp(25 * x) / std::exp(25 * x), 1, 1e-15) << x;
    EXPECT_NEAR(tanh_ratio(x) * x / std::tanh(x), 1, 1e-12) << x;
    EXPECT_NEAR(wide_erfc(std::abs(x)) / std::erfc(std::abs(x)), 1, 1e-11) << x;
    EXPECT_NEAR(log_factorial(x * x), std::lgamma(x * x + 1), 1e-9) << x;
  }
}

TEST(Trainer, AgreesWithTheNaiveOneAcrossBlocksOfRows) {
  for (std::uint32_t seed = 200; seed < 206; ++seed) {
    Problem problem(seed, 70'000);
    problem.rounds = 1;
    problem.params.max_depth = 3;
    problem.params.max_bin = problem.params.max_cat_threshold = problem.params.max_cat_to_onehot =
        8;
    ASSERT_TRUE(train(problem, {.threads = 3}).model == to_json(train_naively(problem)))
        << "seed " << seed;
  }
}

// Columns that `make(random, row, feature)` fills, with a label that follows many of them.
template <class Make>
Problem shaped(std::uint32_t seed, std::size_t rows, std::uint32_t features, Make make) {
  Problem problem(seed, 1);
  problem.params = {.max_depth = 4, .max_bin = 400, .colsample_bytree = seed % 2 == 0 ? 1 : 0.5F};
  problem.schema = {.features = features, .info = std::vector<FeatureInfo>(features)};
  problem.rounds = 2;
  problem.values.clear();
  problem.weights.clear();
  problem.labels.assign(rows, 0);
  std::mt19937_64 random(seed);
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::uint32_t feature = 0; feature < features; ++feature) {
      const float value = problem.values.emplace_back(make(random, row, feature));
      if (!is_nan(value)) problem.labels[row] += std::sin(value + static_cast<float>(feature));
    }
  }
  return problem;
}

void expect_the_naive_model(const Problem& problem) {
  const Model expected = train_naively(problem);
  EXPECT_GT(expected.trees.back().nodes.size(), 5U);
  for (const Kernels& kernels : available_kernels())
    EXPECT_TRUE(train(problem, {1, 2, kernels}).model == to_json(expected)) << kernels.name;
  EXPECT_TRUE(train(problem, {3}).model == to_json(expected));
  EXPECT_TRUE(train(problem, {.workers = 3, .spare_bytes = 0}).model == to_json(expected));
  for (const std::uint32_t seed : {1U, 2U, 3U})
    EXPECT_TRUE(train(problem, {.threads = seed, .page_seed = seed}).model == to_json(expected));
}

TEST(Trainer, AgreesWithTheNaiveOneOnBundledColumns) {
  // One-hot columns, then flags with gaps, and small counts.
  const auto make = [](std::mt19937_64& random, std::size_t row, std::uint32_t feature) {
    if (feature < 40) return RandomKey(1)[row].bits() % 40 == feature ? 1.0F : 0.0F;
    if (feature < 55) return random() % 5 == 0 ? kMissing : static_cast<float>(random() % 2);
    return static_cast<float>(random() % 11);
  };
  for (const std::uint32_t seed : {0U, 1U}) expect_the_naive_model(shaped(seed, 9000, 60, make));

  const Problem problem = shaped(0, 9000, 60, make);
  const TrainingData data = problem.share({0, problem.rows()});
  ThreadPool pool(1);
  Group alone;
  const BinLayout layout = make_bin_layout(alone, data.sets[0], data.schema,
                                           sum_up(alone, data.sets[0], pool), 256, pool);
  const BinnedMatrix matrix(data.sets[0], layout, pool);
  ASSERT_EQ(matrix.panels().size(), 1U);
  EXPECT_LE(matrix.panels()[0].lanes.size(), 10U);
}

// The features that matter change as the rounds go, so that copies are both made and replaced.
TEST(Trainer, GivesTheSameBytesWithFewColumnsKept) {
  const auto make = [](std::mt19937_64& random, auto, std::uint32_t feature) {
    if (random() % 9 == 0) return kMissing;
    return static_cast<float>(random() % (feature % 4 < 2 ? 3 : 200));
  };
  for (const auto& [rows, features, rounds] : {std::tuple{9000U, 48U, 150U}, {600'000U, 14U, 3U}}) {
    Problem problem = shaped(rounds, rows, features, make);
    problem.rounds = rounds;
    problem.params.subsample = 0.8F;
    problem.params.max_depth = 7;
    for (std::size_t row = 0; row < rows; ++row) {
      for (std::size_t feature = 0; feature < features; ++feature) {
        if (problem.values[row * features + feature] > 1)
          problem.labels[row] += std::pow(1.3F, static_cast<float>(feature));
      }
    }
    EXPECT_TRUE(train(problem, {.threads = 2, .spare_bytes = 0}) == train(problem)) << rows;
  }
}

TEST(Trainer, AgreesWithTheNaiveOneOnSparseRowsOfEachLength) {
  for (const std::uint32_t one_in : {200U, 30U, 6U}) {
    expect_the_naive_model(
        shaped(one_in / 30, 2500, 150, [&](auto& random, auto, std::uint32_t feature) {
          return random() % one_in == 0 ? static_cast<float>(random() % (1 + feature % 12))
                                        : kMissing;
        }));
  }
}

TEST(Trainer, AgreesWithTheNaiveOneOnMoreSparseBinsThanFitSixteenBits) {
  Problem problem = shaped(0, 400, 200, [](std::mt19937_64& random, auto, auto) {
    return static_cast<float>(random() % 100'000);
  });
  problem.rounds = 1;
  problem.params.max_depth = 2;
  expect_the_naive_model(problem);
}

// The search's bounds then have only a few bits to go by.
TEST(Trainer, AgreesWithTheNaiveOneWhenOneRowOutweighsTheRest) {
  for (std::uint32_t seed = 0; seed < 12; ++seed) {
    Problem problem = shaped(seed, 300, 5, [](std::mt19937_64& random, auto, auto) {
      return random() % 9 == 0 ? kMissing : static_cast<float>(random() % 70) / 16;
    });
    problem.params.lambda = static_cast<float>(seed % 3);
    problem.params.min_child_weight = static_cast<float>(seed / 2 % 2);
    problem.weights.assign(problem.rows(), 1);
    const std::uint32_t zeros = 3 + seed / 2;
    problem.weights[7] = std::pow(10.0F, static_cast<float>(zeros));
    expect_the_naive_model(problem);
  }
}

class SameBytes : public testing::TestWithParam<std::uint32_t> {
 protected:
  SameBytes() {
    Params& params = problem_.params;
    if (params.max_depth == 0) params.max_depth = 7;
    if (params.objective == Objective::kLogistic) params.metrics = all_metrics(params);
  }

  Problem problem_{GetParam(), 9000};
};
INSTANTIATE_TEST_SUITE_P(Seeds, SameBytes, testing::Range(1000U, 1012U));

TEST_P(SameBytes, ForAnyWorkersAndThreads) {
  const Outcome reference = train(problem_);
  for (const std::size_t workers : {1U, 2U, 3U, 4U, 7U}) {
    for (const std::size_t threads : {1U, 3U}) {
      EXPECT_TRUE(train(problem_, {workers, threads}) == reference) << workers << " x " << threads;
    }
  }
}

TEST_P(SameBytes, ForAnyPages) {
  EXPECT_TRUE(train(problem_, {.threads = 3, .page_seed = GetParam()}) == train(problem_));
}

TEST_P(SameBytes, ForEachSimdTarget) {
  const std::vector<Kernels> targets = available_kernels();
  ASSERT_GE(targets.size(), 2U);
  const Outcome reference = train(problem_, {.kernels = targets.back()});
  for (const Kernels& kernels : targets)
    EXPECT_TRUE(train(problem_, {.kernels = kernels}) == reference) << kernels.name;
}

TEST_P(SameBytes, ForAnyRowOrder) {
  problem_.params.subsample = 1;
  const Outcome reference = train(problem_);
  std::mt19937_64 random(GetParam());
  const std::size_t width = problem_.schema.features;
  for (std::size_t row = 1; row < problem_.rows(); ++row) {
    const std::size_t other = random() % row;
    std::swap_ranges(&problem_.values[row * width], &problem_.values[row * width] + width,
                     &problem_.values[other * width]);
    std::swap(problem_.labels[row], problem_.labels[other]);
    if (!problem_.weights.empty()) std::swap(problem_.weights[row], problem_.weights[other]);
  }
  EXPECT_TRUE(train(problem_, {3}) == reference);
}

TEST_P(SameBytes, ForAnyHistogramMemory) {
  problem_.params.max_cached_hist_node = 65'536;
  const Outcome reference = train(problem_);
  problem_.params.max_cached_hist_node = 2;
  EXPECT_TRUE(train(problem_, {2}) == reference);
}

TEST_P(SameBytes, ForAnyRoundingModeOfTheCaller) {
  ThreadPool pool(1);
  Group alone;
  Trainer trainer(problem_.params, {}, problem_.share({0, problem_.rows()}),
                  cpu_device(pool, choose_kernels()), pool);
  std::fesetround(FE_DOWNWARD);
  const Outcome outcome = finish(trainer, problem_.rounds, alone);
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(outcome == train(problem_));
}

TEST(Trainer, MakesTwoCollectivesForEachLevelAndThreeMoreForTheRound) {
  Problem problem(1000, 9000);
  problem.params = {.max_depth = 5};
  run_job(3, [&](Group& group) {
    ThreadPool pool(1);
    Trainer trainer(problem.params, {}, problem.share(part_of(problem.rows(), 3, group.rank())),
                    cpu_device(pool, choose_kernels()), pool);
    trainer.synchronise(group);
    const std::uint64_t before = group.calls();
    trainer.boost(group);
    // Histograms and winners for each level; the scale, the root's total and the metrics.
    EXPECT_EQ(group.calls() - before, 2 * 5 + 3U);
  });
}

TEST(Auc, IsTheShareOfPairsInOrderOverAllWorkers) {
  std::mt19937 random(7);
  std::vector<float> predictions;
  Dataset all;
  for (int row = 0; row < 2000; ++row) {
    predictions.push_back(static_cast<float>(random() % 50) - 20);
    all.labels.edit().push_back(static_cast<float>(random() % 60) < predictions.back() + 20 ? 1
                                                                                            : 0);
    all.weights.edit().push_back(static_cast<float>(random() % 4) / 2);
  }
  double right = 0;
  double pairs = 0;
  for (std::size_t a = 0; a < predictions.size(); ++a) {
    for (std::size_t b = 0; b < predictions.size(); ++b) {
      const double weight = all.labels[a] * all.weights[a] * (1 - all.labels[b]) * all.weights[b];
      pairs += weight;
      if (predictions[a] >= predictions[b])
        right += predictions[a] == predictions[b] ? weight / 2 : weight;
    }
  }
  run_job(3, [&](Group& group) {
    const Range range = part_of(predictions.size(), 3, group.rank());
    const auto own = [&](const std::vector<float>& values) {
      return std::vector(values.data() + range.begin, values.data() + range.end);
    };
    Dataset data;
    data.labels = own(all.labels.get());
    data.weights = own(all.weights.get());
    const Area area =
        global_area(group, Metric::kAuc,
                    rank_rows(own(predictions), data.labels, data, fixed_point_scale(1.5F, 2000)));
    EXPECT_DOUBLE_EQ(mean_area(Metric::kAuc, false, {&area, 1}), right / pairs);
  });
}

TEST(ModelFile, ReadsBackWhatItWrote) {
  for (std::uint32_t seed = 0; seed < 30; ++seed) {
    const std::string json = train(Problem(seed, 300)).model;
    ASSERT_TRUE(to_json(model_from_bytes(json)) == json) << "seed " << seed;
  }
}

}  // namespace
}  // namespace treering
