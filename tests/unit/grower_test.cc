// Speculation and histogram budgets, against the naive trainer. The CPU device stands in for any
// device, with a budget that the test picks.

#include <algorithm>
#include <random>

#include "binning/column_sorter.h"
#include "cpu/cpu_device.h"
#include "learn/trainer.h"
#include "learn/tree/sampling.h"
#include "model/model_file.h"
#include "problem.h"
#include "support.h"

namespace treering {
namespace {

constexpr HistogramBudget kCpu{};
constexpr HistogramBudget kGpu{.gains_from_speculation = true};

// What a device was asked to do, over all trees.
struct Work {
  std::size_t batches = 0;
  std::size_t largest_batch = 0;
  std::size_t splits = 0;  // speculative ones included
};

// Counts the work of the CPU device, and checks it against the limits that it was made with.
class WatchedDevice final : public Device {
 public:
  WatchedDevice(std::unique_ptr<Device> device, HistogramLimits limits, Work& work)
      : device_(std::move(device)), limits_(limits), work_(work) {}

  ScoredSets& scored_sets() override { return device_->scored_sets(); }
  std::vector<HostBins> training_bins() override { return device_->training_bins(); }
  void reset_margins(std::span<const float> margins) override { device_->reset_margins(margins); }
  std::vector<GradientPair> compute_gradients(const GradientInputs& inputs, Group& group) override {
    return device_->compute_gradients(inputs, group);
  }
  SharedValues training_margins() override { return device_->training_margins(); }
  std::vector<GradientPair> take_gradients(const CustomGradients& given) override {
    return device_->take_gradients(given);
  }
  std::vector<GradientSum> sum_gradients(const RowSample& sample,
                                         std::span<const GradientScale> scales,
                                         Group& group) override {
    return device_->sum_gradients(sample, scales, group);
  }

  void start_tree(std::uint32_t output, std::span<const std::uint8_t> columns) override {
    has_rows_ = {0};
    device_->start_tree(output, columns);
  }

  std::vector<Split> find_splits(std::span<const HistogramTask> batch, const SplitRule& rule,
                                 Group& group) override {
    ++work_.batches;
    work_.largest_batch = std::max(work_.largest_batch, batch.size());
    EXPECT_FALSE(batch.empty());
    EXPECT_LE(batch.size(), limits_.batch);
    std::set<std::uint32_t> histograms;
    const auto check = [&](const NodeSearch& search) {
      EXPECT_TRUE(has_rows_.contains(search.node));
      EXPECT_LT(search.histogram, limits_.held);
      EXPECT_TRUE(histograms.insert(search.histogram).second);
    };
    for (const auto& [built, derived] : batch) {
      check(built);
      if (derived) check(*derived);
    }
    return device_->find_splits(batch, rule, group);
  }

  void split_rows(const Tree& tree, std::span<const std::uint32_t> nodes) override {
    // No node is split twice, or in the same call as its parent.
    for (const std::uint32_t node : nodes) EXPECT_EQ(has_rows_.erase(node), 1U);
    for (const std::uint32_t node : nodes)
      has_rows_.insert({tree.nodes[node].left, tree.nodes[node].right});
    work_.splits += nodes.size();
    device_->split_rows(tree, nodes);
  }

  void finish_tree(const Tree& tree) override {
    EXPECT_LE(tree.nodes.size(), limits_.nodes);
    EXPECT_EQ(has_rows_.size(), tree.nodes.size() / 2 + 1);
    device_->finish_tree(tree);
  }

 private:
  std::unique_ptr<Device> device_;
  HistogramLimits limits_;
  Work& work_;
  std::set<std::uint32_t> has_rows_;
};

class WatchedFactory final : public DeviceFactory {
 public:
  WatchedFactory(ThreadPool& pool, HistogramBudget budget, Work& work)
      : cpu_(cpu_device(pool, choose_kernels())), budget_(budget), work_(work) {}

  std::unique_ptr<ColumnSorter> make_sorter(const TrainingData& data, double scale) override {
    return cpu_->make_sorter(data, scale);
  }
  HistogramBudget histogram_budget(const TrainingData& /*data*/, const BinLayout& /*layout*/,
                                   std::size_t /*outputs*/) override {
    return budget_;
  }
  std::unique_ptr<Device> make_device(const DeviceSetup& setup) override {
    return std::make_unique<WatchedDevice>(cpu_->make_device(setup), setup.histograms, work_);
  }

 private:
  std::unique_ptr<DeviceFactory> cpu_;
  HistogramBudget budget_;
  Work& work_;
};

struct Outcome {
  Model model;
  Work work;

  std::size_t splits() const {
    std::size_t count = 0;
    for (const Tree& tree : model.trees) count += tree.nodes.size() / 2;
    return count;
  }
};

Outcome train_in(Group& group, const Problem& problem, HistogramBudget budget) {
  ThreadPool pool(1);
  Work work;
  Trainer trainer(problem.params, {},
                  problem.share(part_of(problem.rows(), group.size(), group.rank())),
                  std::make_unique<WatchedFactory>(pool, budget, work), pool);
  trainer.synchronise(group);
  while (trainer.records().size() < problem.rounds) trainer.boost(group);
  // The training rows get their margins from the partition, and the same rows as a validation set
  // by walking the tree that the device was shown.
  for (const RoundRecord& record : trainer.records())
    EXPECT_EQ(record.scores.front(), record.scores[record.scores.size() / 2]);
  return {model_of(trainer), work};
}

// There is one budget for each worker.
Outcome train(const Problem& problem, const std::vector<HistogramBudget>& budgets) {
  if (Group alone; budgets.size() == 1) return train_in(alone, problem, budgets[0]);
  std::vector<Outcome> outcomes(budgets.size());
  run_job(budgets.size(), [&](Group& group) {
    outcomes[group.rank()] = train_in(group, problem, budgets[group.rank()]);
  });
  for (const Outcome& outcome : outcomes)
    EXPECT_TRUE(to_json(outcome.model) == to_json(outcomes[0].model));
  return outcomes[0];
}

// A regression for one round of lossguide, whose rows `add_row(random, problem)` appends.
template <class AddRow>
Problem regression(std::uint32_t seed, std::size_t rows, std::uint32_t features, AddRow add_row) {
  Problem problem(0, 0);
  problem.params = {.max_depth = 0, .grow_policy = GrowPolicy::kLossguide};
  problem.schema = {.features = features, .info = std::vector<FeatureInfo>(features)};
  problem.rounds = 1;
  std::mt19937 random(seed);
  while (problem.rows() < rows) add_row(random, problem);
  return problem;
}

Problem smooth_regression(std::size_t rows) {
  return regression(1, rows, 8, [](std::mt19937& random, Problem& problem) {
    std::array<float, 8> x{};
    for (float& value : x) value = static_cast<float>(random() % 64) / 32 - 1;
    problem.values.insert(problem.values.end(), x.begin(), x.end());
    const float noise = static_cast<float>(random() % 64) / 64;
    problem.labels.push_back(x[0] + 2 * x[1] * x[2] + x[3] * x[3] + x[4] * x[5] / 2 + noise);
  });
}

std::size_t depth_of(const Tree& tree) {
  std::vector<std::size_t> depths(tree.nodes.size());
  for (std::size_t id = 0; id < depths.size(); ++id) {
    const Node& node = tree.nodes[id];
    if (!node.is_leaf()) depths[node.left] = depths[node.right] = depths[id] + 1;
  }
  return std::ranges::max(depths);
}

TEST(Lossguide, AgreesWithTheNaiveTrainerForAnySpeculation) {
  std::size_t in_vain = 0;
  for (std::uint32_t seed = 0; seed < 70; ++seed) {
    Problem problem = Problem::varied(seed, 200 + seed);
    problem.rounds = 2;
    problem.params.grow_policy = GrowPolicy::kLossguide;
    problem.params.max_leaves = std::array{0U, 3U, 6U, 9U, 12U, 16U, 24U}[seed % 7];
    // Trees must have more splits to choose from than max_leaves allows.
    problem.params.max_depth = seed % 4 == 0 ? 5 : 0;
    problem.params.gamma = problem.params.alpha = problem.params.min_child_weight = 0;
    problem.params.lambda = 0.125F;
    if (seed % 3 > 0) problem.params.colsample_bynode = 1;
    const std::string expected = to_json(train_naively(problem));
    // This limits the splits of one batch, and the histograms that are kept.
    for (const std::uint32_t most : {1U, 2U, 3U, 7U, 65'536U}) {
      problem.params.max_cached_hist_node = most;
      const Outcome outcome = train(problem, {kGpu});
      ASSERT_TRUE(to_json(outcome.model) == expected) << "seed " << seed << ", " << most;
      in_vain += outcome.work.splits - outcome.splits();
    }
    const std::vector<HistogramBudget> workers = {kCpu, seed % 2 == 0 ? kCpu : kGpu};
    ASSERT_TRUE(to_json(train(problem, workers).model) == expected) << "seed " << seed;
  }
  EXPECT_GT(in_vain, 500U);
}

// With labels of 0 and 1 and few rows in a node, many gains are exactly equal.
TEST(Lossguide, BreaksTiesByTheNumbersOfTheFinishedTree) {
  for (std::uint32_t seed = 0; seed < 40; ++seed) {
    Problem problem = regression(seed, 256, 8, [](std::mt19937& random, Problem& table) {
      for (int bit = 0; bit < 8; ++bit)
        table.values.push_back(static_cast<float>(table.rows() >> bit & 1));
      table.labels.push_back(static_cast<float>(random() % 2));
    });
    problem.params.base_score = {0.5F};
    problem.params.lambda = 0;
    problem.params.max_leaves = seed * 3;
    problem.params.colsample_bynode = seed % 4 == 3 ? 0.5F : 1;
    const Model expected = train_naively(problem);
    std::set<float> gains;
    for (const Node& node : expected.trees[0].nodes) gains.insert(node.gain);
    if (seed >= 20) {
      EXPECT_LT(gains.size(), expected.trees[0].nodes.size() / 3);
    }
    ASSERT_TRUE(to_json(train(problem, {kGpu}).model) == to_json(expected)) << "seed " << seed;
  }
}

TEST(Lossguide, TakesOneBatchForEachLevelOnAGpu) {
  Problem problem = smooth_regression(20'000);
  problem.params.max_leaves = 255;
  const Outcome alone = train(problem, {kCpu});
  ASSERT_EQ(alone.splits(), 254U);
  EXPECT_EQ(alone.work.batches, 254U);
  EXPECT_EQ(alone.work.splits, 254U);

  const Outcome gpu = train(problem, {kGpu});
  EXPECT_TRUE(to_json(gpu.model) == to_json(alone.model));
  EXPECT_LE(gpu.work.batches, depth_of(gpu.model.trees[0]) + 1);
  EXPECT_LT(gpu.work.splits, 2 * 254U);

  const Outcome workers = train(problem, {kCpu, kCpu});
  EXPECT_TRUE(to_json(workers.model) == to_json(alone.model));
  EXPECT_LE(workers.work.batches, 40U);
  EXPECT_LE(workers.work.splits, 270U);
}

TEST(Lossguide, TakesOneBatchForEachLevelWhereMaxLeavesCannotBind) {
  Problem problem = smooth_regression(2000);
  problem.params.max_depth = 6;
  const std::string expected = to_json(train_naively(problem));
  for (const std::uint32_t max_leaves : {0U, 64U}) {
    problem.params.max_leaves = max_leaves;
    const Outcome outcome = train(problem, {kCpu});
    EXPECT_TRUE(to_json(outcome.model) == expected);
    EXPECT_EQ(outcome.work.batches, 6U);
    EXPECT_EQ(outcome.work.splits, outcome.splits());
  }
}

TEST(Lossguide, HalvesTheBatchesOfAGpuWithColumnsForEachNode) {
  Problem problem = smooth_regression(20'000);
  problem.params.max_leaves = 255;
  problem.params.colsample_bynode = 0.75F;
  const Outcome cpu = train(problem, {kCpu, kCpu});
  EXPECT_EQ(cpu.work.batches, 254U);
  const Outcome gpu = train(problem, {kGpu});
  EXPECT_TRUE(to_json(gpu.model) == to_json(cpu.model));
  EXPECT_LE(gpu.work.batches, 127U);
}

// Each split of the main chain cuts off a group of rows that look worth splitting, until the chain
// has gone on. WatchedDevice checks the count of nodes.
TEST(Lossguide, StopsSpeculatingAtItsLimitOfNodes) {
  constexpr std::uint32_t kGroups = 80;
  Problem problem =
      regression(0, std::size_t{64} * kGroups, kGroups + 1, [](auto& random, Problem& table) {
        const std::size_t group = table.rows() % kGroups;
        for (std::uint32_t i = 0; i < kGroups; ++i) table.values.push_back(i == group ? 1 : 0);
        const std::size_t place_in_group = table.rows() / kGroups;
        table.values.push_back(static_cast<float>(place_in_group));
        const auto noise = static_cast<float>(random() % 16);
        table.labels.push_back(std::pow(1.12F, static_cast<float>(group)) * 1000 + noise);
      });
  problem.params.lambda = 0;
  problem.params.max_leaves = 60;
  const Outcome outcome = train(problem, {kGpu});
  EXPECT_TRUE(to_json(outcome.model) == to_json(train_naively(problem)));
  EXPECT_GT(outcome.work.splits, 170U);
  EXPECT_LT(outcome.work.splits, kMaxSpeculationFactor * 60);
}

// The last row is an outlier that weighs so little that its split comes fifth. Its leaf overflows.
TEST(Lossguide, RefusesAnOverflowOnlyInACommittedLeaf) {
  Problem problem = regression(0, 401, 1, [](auto& /*random*/, Problem& table) {
    const std::size_t group = table.rows() == 400 ? 5 : std::min<std::size_t>(table.rows() / 50, 4);
    table.values.push_back(static_cast<float>(group));
    table.labels.push_back(std::array{20.0F, 30.0F, 60.0F, 70.0F, -50.0F, 1000.0F}[group]);
    table.weights.push_back(group == 5 ? 1e-6F : 1);
  });
  problem.params.eta = 1e36F;
  problem.params.lambda = problem.params.min_child_weight = 0;
  problem.params.max_leaves = 5;
  const Outcome outcome = train(problem, {kGpu});
  EXPECT_EQ(outcome.splits(), 4U);
  EXPECT_EQ(outcome.work.splits, 5U);

  problem.params.max_leaves = 6;
  for (const GrowPolicy policy : {GrowPolicy::kLossguide, GrowPolicy::kDepthwise}) {
    problem.params.grow_policy = policy;
    EXPECT_TRUE(mentions(message_of<InputError>([&] { train(problem, {kGpu}); }),
                         {"a leaf's value overflowed in round 0", "lower eta"}));
  }
}

TEST(HistogramBudget, IsTheSmallestOfAllRanksWithSpeculationIfAnyGains) {
  const std::array<HistogramBudget, 3> budgets = {{{5, 90}, {7, 80, true}, {6, 85}}};
  run_job(3, [&](Group& group) {
    const HistogramBudget agreed = agree_on_budget(group, budgets[group.rank()]);
    EXPECT_EQ(agreed.batch_bytes, 5U);
    EXPECT_EQ(agreed.kept_bytes, 80U);
    EXPECT_TRUE(agreed.gains_from_speculation);
    EXPECT_FALSE(agree_on_budget(group, kCpu).gains_from_speculation);
  });
}

// WatchedDevice checks that no rank is asked for more than its own budget gave it.
TEST(HistogramBudget, OfTheSmallestRankCutsTheBatchesOfAll) {
  constexpr std::size_t kHistogram = std::size_t{8} * 64 * sizeof(GradientSum);
  Problem problem = smooth_regression(2000);
  problem.params.max_leaves = 50;
  for (const GrowPolicy policy : {GrowPolicy::kLossguide, GrowPolicy::kDepthwise}) {
    problem.params.grow_policy = policy;
    const std::string expected = to_json(train_naively(problem));
    for (const std::size_t kept : {0U, 2U, 100U}) {
      const Outcome outcome = train(problem, {kGpu, {5 * kHistogram, kept * kHistogram}, kCpu});
      EXPECT_TRUE(to_json(outcome.model) == expected) << kept;
      EXPECT_EQ(outcome.work.largest_batch, 5U) << kept;
    }
  }
}

TEST(ColumnSampler, KeepsTheAllowedColumnsWithTheLowestDraws) {
  std::mt19937 random(3);
  for (const std::uint32_t count : {1U, 2U, 7U, 64U, 3000U}) {
    BinLayout layout;
    for (std::uint32_t i = 0; i < count; ++i) layout.columns.push_back({.feature = 3 * i});
    ColumnMask allowed;
    for (const float fraction : {0.999F, 0.7F, 0.5F, 1e-6F}) {
      const RandomKey key(random());
      std::vector<std::pair<std::uint64_t, std::uint32_t>> draws;
      for (std::uint32_t i = 0; i < count; ++i) {
        if (allowed.empty() || allowed[i] != 0)
          draws.emplace_back(key[layout.columns[i].feature].bits(), i);
      }
      std::ranges::sort(draws);
      const float share = fraction * static_cast<float>(draws.size());
      draws.resize(static_cast<std::size_t>(std::max(share, 1.0F)));
      ColumnMask expected(count);
      for (const auto& [draw, column] : draws) expected[column] = 1;
      allowed = sample_columns(layout, allowed, fraction, key);
      ASSERT_EQ(allowed, expected) << count << " columns, " << fraction;
    }
  }
}

}  // namespace
}  // namespace treering
