// What a round asks of the GPUs and the network, as the simulator counts it. The shapes are those
// of benchmarks/gpu.py in miniature.

#include <barrier>
#include <ostream>
#include <random>

#include "gpu/worker_gpus.h"
#include "gpu_simulator/control.h"
#include "gpu_support.h"
#include "learn/trainer.h"
#include "unit/problem.h"

namespace treering {
namespace {

using gpu_simulator::kernel_counts;
using gpu_simulator::KernelCounts;
using gpu_simulator::kSectorBytes;

struct Shape {
  std::string name;
  std::string parameters;  // besides max_depth=4 and max_bin=32
  std::size_t rows = 4096;
  std::uint32_t features = 28;
  std::uint32_t one_present_in = 1;
  std::uint32_t categories = 0;  // of the first two features
  std::uint32_t query_rows = 0;
};

// With enough signal that every tree is full.
Problem problem_of(const Shape& shape) {
  Problem problem(0, 0);
  problem.params = {.objective = Objective::kLogistic, .max_depth = 4, .max_bin = 32};
  for (const std::string& setting : split(shape.parameters, ' ')) {
    if (!setting.empty()) problem.params.set(split(setting, '=')[0], split(setting, '=')[1]);
  }
  problem.schema = {.features = shape.features};
  if (shape.categories > 0) {
    problem.schema.info.resize(shape.features);
    problem.schema.info[0].categorical = problem.schema.info[1].categorical = true;
  }
  std::mt19937 random(1);
  for (std::size_t row = 0; row < shape.rows; ++row) {
    std::size_t sum = 0;
    for (std::uint32_t feature = 0; feature < shape.features; ++feature) {
      const std::size_t levels = problem.schema.categorical(feature) ? shape.categories : 2000;
      const std::size_t value = random() % levels;
      const bool present = random() % shape.one_present_in == 0;
      problem.values.push_back(present ? static_cast<float>(value) : kMissing);
      if (present) sum += value * 2000 / levels;
    }
    const std::size_t classes = std::max(problem.params.num_class, 2U);
    const std::size_t usual = 1000 * shape.features / shape.one_present_in;
    const std::size_t is_high = sum > usual ? 1 : 0;
    problem.labels.push_back(static_cast<float>(classes == 2 ? is_high : sum / 999 % classes));
  }
  return problem;
}

struct Cost : gpu_simulator::Counters {
  std::uint64_t tcp_calls = 0;  // of one worker
  std::size_t nodes = 0;
};

// Of the second round, over all workers. The only set that is scored is the training set. The
// kernels' counts are that round's too.
Cost cost_of_a_round(const Shape& shape, const std::vector<std::int32_t>& counts = {1}) {
  const Problem problem = problem_of(shape);
  std::vector<gpu_simulator::Counters> seen;
  std::barrier all(std::ssize(counts), [&]() noexcept {
    seen.push_back(gpu_simulator::counters());
    gpu_simulator::count_kernels(seen.size() == 1);
  });
  Cost cost;
  run_job(counts.size(), [&](Group& group) {
    ThreadPool pool(1);
    gpu::WorkerGpus gpus({.wanted = true, .count = counts[group.rank()]});
    gpus.place(group);
    TrainingData data = problem.share(part_of(problem.rows(), group.size(), group.rank()), true);
    data.sets.resize(1);
    for (std::uint32_t row = 0; shape.query_rows > 0 && row <= shape.rows; row += shape.query_rows)
      data.sets[0].query_starts.push_back(row);
    Trainer trainer(problem.params, {}, std::move(data), gpus.device(pool), pool);
    trainer.synchronise(group);
    const auto connection = gpus.connect(group);
    trainer.boost(group);
    all.arrive_and_wait();
    const std::uint64_t calls = group.calls();
    trainer.boost(group);
    all.arrive_and_wait();
    if (group.rank() > 0) return;
    cost.tcp_calls = group.calls() - calls;
    const std::span<const RoundRecord> records = trainer.records();
    for (const Tree& tree : records.back().trees) cost.nodes += tree.nodes.size();
  });
  using gpu_simulator::Counters;
  for (const auto counter :
       {&Counters::launches, &Counters::synchronisations, &Counters::bytes_to_device,
        &Counters::bytes_to_host, &Counters::allocations, &Counters::collectives}) {
    cost.*counter = seen.at(1).*counter - seen.at(0).*counter;
  }
  return cost;
}

// Launches and waits are exact. The others are limits, a little above today's counts.
struct Pin {
  Shape shape;
  std::uint64_t launches;
  std::uint64_t waits;
  std::uint64_t bus_bytes;
  // The rest are for each row.
  double shared_atomics;
  double global_atomics;
  double sector_bytes;         // that each launch touches at all
  double sectors_over_useful;  // summed over requests, as if there were no cache
};

std::ostream& operator<<(std::ostream& out, const Pin& pin) { return out << pin.shape.name; }

class ShapeCost : public testing::TestWithParam<Pin> {};

INSTANTIATE_TEST_SUITE_P(
    Gpu, ShapeCost,
    testing::Values(
        Pin{{"tall"}, 29, 1, 2000, 330, 8.5, 310, 2.6},
        Pin{{"wide_deep", "max_depth=6", 2048, 200}, 41, 1, 5100, 2800, 87, 8000, 2.9},
        Pin{{"sparse", "", 4096, 200, 20}, 37, 1, 1500, 81, 14, 820, 3.2},
        Pin{{"classes", "objective=multi:softprob num_class=4"}, 32, 1, 5800, 1100, 9.9, 1200, 2.3},
        Pin{{.name = "ranking", .parameters = "objective=rank:ndcg", .query_rows = 64},
            42,
            1,
            2500,
            310,
            12,
            540,
            2.6},
        Pin{{"lossguide", "grow_policy=lossguide max_depth=0 max_leaves=32"},
            50,
            11,
            19000,
            490,
            15,
            1100,
            2.6},
        Pin{{.name = "categories", .categories = 60}, 33, 1, 3300, 360, 8.9, 330, 2.5},
        Pin{{.name = "many_categories", .categories = 2000}, 37, 1, 2300, 200, 8.7, 640, 1.7},
        Pin{{"sampled_columns", "colsample_bytree=0.1", 2048, 200}, 30, 1, 2700, 360, 11, 440, 2.7},
        Pin{{"auc", "eval_metric=auc"}, 33, 1, 2500, 320, 8.5, 370, 2.5},
        Pin{{"small", "", 256}, 29, 1, 1900, 560, 57, 2500, 3.1},
        Pin{{"bins_1024", "max_bin=1024"}, 29, 1, 2000, 400, 22, 5700, 1.8}),
    [](const testing::TestParamInfo<Pin>& pin) { return pin.param.shape.name; });

TEST_P(ShapeCost, IsWhatItWas) {
  const Pin& pin = GetParam();
  const Cost cost = cost_of_a_round(pin.shape);
  SCOPED_TRACE(gpu_simulator::describe_kernel_counts());
  const KernelCounts all = kernel_counts("");
  const auto by_row = [&](std::uint64_t count) {
    return static_cast<double>(count) / static_cast<double>(pin.shape.rows);
  };
  EXPECT_EQ(cost.launches, pin.launches);
  EXPECT_EQ(cost.synchronisations, pin.waits);
  EXPECT_EQ(cost.allocations, 0U);
  EXPECT_EQ(cost.collectives, 0U);
  EXPECT_LE(cost.bytes_to_device + cost.bytes_to_host, pin.bus_bytes);
  EXPECT_LE(by_row(all.shared_atomics.operations), pin.shared_atomics);
  EXPECT_LE(by_row(all.global_atomics.operations), pin.global_atomics);
  EXPECT_LE(by_row(kSectorBytes * (all.loads.distinct_sectors + all.stores.distinct_sectors)),
            pin.sector_bytes);
  EXPECT_LE(by_row(kSectorBytes * (all.loads.sectors + all.stores.sectors)) /
                by_row(all.loads.useful_bytes + all.stores.useful_bytes),
            pin.sectors_over_useful);
}

TEST(GpuCost, OnlyTheTreeCrossesTheBus) {
  const Cost few = cost_of_a_round({.rows = 2000});
  const Cost many = cost_of_a_round({.rows = 6000});
  ASSERT_EQ(few.nodes, many.nodes);
  EXPECT_EQ(many.bytes_to_device, 0U);
  EXPECT_EQ(many.bytes_to_host, few.bytes_to_host);
}

TEST(GpuCost, OneGpuWaitsOnceForEveryWayToGrowDepthWise) {
  for (const char* parameters :
       {"subsample=0.5 colsample_bylevel=0.5 colsample_bynode=0.5", "max_leaves=5",
        "num_parallel_tree=3", "monotone_constraints=(1,-1) interaction_constraints=[[0,1],[2,3]]",
        "objective=reg:absoluteerror",
        "objective=multi:softmax num_class=5 max_cached_hist_node=8"}) {
    EXPECT_EQ(cost_of_a_round({"", parameters, 300, 6}).synchronisations, 1U) << parameters;
  }
}

// This is the benchmark's depth and width, with every column equally useful, which is the worst
// case: the more columns a level splits on, the more sectors hold the bins of neighbouring rows.
TEST(GpuCost, PartitioningMovesAtMostTwiceItsUsefulBytes) {
  const Cost cost = cost_of_a_round({"", "max_depth=8 min_child_weight=0", 16'384});
  ASSERT_GT(cost.nodes, 450U);
  const auto [loads, stores] =
      std::pair(kernel_counts("move_rows").loads, kernel_counts("move_rows").stores);
  SCOPED_TRACE(gpu_simulator::describe_kernel_counts());
  EXPECT_LE(kSectorBytes * (loads.sectors + stores.sectors),
            2 * (loads.useful_bytes + stores.useful_bytes));
  EXPECT_LE(kSectorBytes * (loads.distinct_sectors + stores.distinct_sectors),
            2 * (loads.distinct_bytes + stores.distinct_bytes));
}

// Only a block's flush has conflicts, and both sizes keep every block of the simulated GPU busy.
TEST(GpuCost, RowsAddToHistogramsWithoutBankConflictsOrDoubles) {
  for (const std::uint32_t features : {7U, 15U, 28U}) {
    std::vector<std::uint64_t> conflicts;
    for (const std::uint32_t rows : {16384U, 24576U}) {
      cost_of_a_round({.parameters = "max_bin=32 max_depth=1", .rows = rows, .features = features});
      const KernelCounts counts = kernel_counts("panel_histograms");
      EXPECT_GE(counts.shared_atomics.operations, rows * 4 * features);
      EXPECT_EQ(counts.double_operations, 0U);
      conflicts.push_back(counts.shared_atomics.bank_conflicts);
    }
    EXPECT_EQ(conflicts[0], conflicts[1]) << features;
  }
}

// Exact scores take two divisions, and a column of 256 bins has 256 thresholds.
TEST(GpuCost, MostThresholdsAreRuledOutInSinglePrecision) {
  constexpr std::uint64_t kNodes = 7;
  cost_of_a_round({.parameters = "max_bin=256 max_depth=3"});
  EXPECT_LE(kernel_counts("search_wide").double_divisions, kNodes * 28 * 256 / 2);
}

using GpuCostOver = OverEachTransport;
INSTANTIATE_TEST_SUITE_P(Gpu, GpuCostOver, each_transport(), transport_name);

TEST_P(GpuCostOver, ThreeGpusInTwoWorkers) {
  constexpr std::uint64_t kLevels = 4;
  const Cost cost = cost_of_a_round({.rows = 2000, .features = 5}, {1, 2});
  EXPECT_EQ(cost.allocations, 0U);
  if (nccl()) {
    EXPECT_EQ(cost.launches, 86 + 2 * cost.collectives) << "to write and to verify checksums";
    EXPECT_EQ(cost.collectives, 3 * (2 + kLevels));
    EXPECT_EQ(cost.synchronisations, 3U * 2) << "before the margins, and after the metrics";
    EXPECT_EQ(cost.tcp_calls, 1U) << "only the metrics";
  } else {
    EXPECT_EQ(cost.launches, 73U);
    EXPECT_EQ(cost.collectives, 0U);
    // The gradients' scale, the root's total, the levels and the metric. Sums also go back from the
    // host, or are cleared: two on each GPU, and each level's.
    EXPECT_EQ(cost.synchronisations, 3 * (2 + kLevels + 1 + 2) + 3 * kLevels);
    EXPECT_EQ(cost.tcp_calls, 2 * kLevels + 3) << "as on the CPU";
  }
}

}  // namespace
}  // namespace treering
