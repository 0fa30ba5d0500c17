// What a batch of predictions asks of the GPU, as the simulator counts it.

#include "gpu_simulator/control.h"
#include "prediction_support.h"
#include "serve/served_model.h"

namespace treering {
namespace {

using gpu_simulator::Counters;
using gpu_simulator::KernelCounts;

constexpr std::size_t kRows = 300;
constexpr std::uint32_t kFeatures = 7;

// Of the second call.
template <class Call>
Counters warm_cost(Call call) {
  call();
  const Counters before = gpu_simulator::counters();
  call();
  Counters cost = gpu_simulator::counters();
  for (const auto member :
       {&Counters::launches, &Counters::synchronisations, &Counters::allocations,
        &Counters::bytes_to_device, &Counters::bytes_to_host, &Counters::bytes_pinned}) {
    cost.*member -= before.*member;
  }
  return cost;
}

// Of the kernel whose name starts with `kernel`, for rows from the host.
KernelCounts counts_of(std::string_view kernel, const Model& model, PredictionKind kind,
                       const Rows& rows) {
  const ModelPredictor predictor(model, on_gpu({kind}));
  std::vector<float> out(rows.count * predictor.width());
  gpu_simulator::count_kernels(true);
  predictor.predict(dataset_of(rows), out);
  const KernelCounts counts = gpu_simulator::kernel_counts(kernel);
  gpu_simulator::count_kernels(false);
  return counts;
}

class PredictionCost : public testing::Test {
 protected:
  std::mt19937 random_{1};
  Model model_ = made_up_forest(random_, {.features = kFeatures, .depth = 3});
  TrickyRows rows_{random_, kRows, kFeatures, false};
};

TEST_F(PredictionCost, RowsOnTheGpuCostOneWaitAndNothingOnTheBus) {
  model_.objective = Objective::kLogistic;
  Dataset data;
  data.add(piece_on_gpu(rows_.rows));
  const gpu::DeviceArray out = gpu::allocate_results(0, kRows, kFeatures + 1);
  PredictorCache cache;
  for (const auto& expected : {std::pair(PredictionKind::kMargin, 1U),
                               {PredictionKind::kValue, 2U},
                               {PredictionKind::kContributions, 3U}}) {
    const Counters cost = warm_cost([&] {
      cache.get(model_, on_gpu({expected.first}))
          ->predict_on_gpu(data, static_cast<float*>(out.data));
    });
    EXPECT_EQ(cost.launches, expected.second);
    EXPECT_EQ(cost.synchronisations, 1);
    EXPECT_EQ(cost.allocations + cost.bytes_to_device + cost.bytes_to_host, 0);
  }
}

TEST_F(PredictionCost, OnlyRowsAndResultsCrossTheBus) {
  std::vector<float> out(kRows);
  PredictorCache cache;
  const Counters cost =
      warm_cost([&] { cache.get(model_, on_gpu({}))->predict(dataset_of(rows_.rows), out, 1); });
  EXPECT_EQ(cost.launches, 1);
  EXPECT_EQ(cost.allocations, 0);
  EXPECT_EQ(cost.bytes_to_device, kRows * kFeatures * sizeof(float));
  EXPECT_EQ(cost.bytes_to_host, kRows * sizeof(float));
  EXPECT_EQ(cost.bytes_pinned, 0);
}

// A warp makes one load for each node that it visits, and all its lanes have work.
TEST_F(PredictionCost, AWalkLoadsOnlyNodesAndStoresEachMarginOnce) {
  constexpr std::size_t kMany = 4096;
  const ForestShape shape{.features = 28, .trees = 16, .depth = 8, .ragged = false};
  const Model model = made_up_forest(random_, shape);
  const TrickyRows rows(random_, kMany, shape.features, false);
  const KernelCounts counts = counts_of("walk_tiles", model, PredictionKind::kMargin, rows.rows);
  const std::size_t visits = kMany / 32 * shape.trees * (shape.depth + 1);
  EXPECT_LT(counts.loads.requests, visits * 7 / 4);
  EXPECT_EQ(counts.stores.sectors * gpu_simulator::kSectorBytes, kMany * sizeof(float));
  EXPECT_GT(counts.thread_instructions, 30 * counts.warp_instructions);
}

TEST_F(PredictionCost, ShapValuesNeedNoDivisionAndAtMostOneAtomicForEachSplit) {
  constexpr std::size_t kSome = 64;
  const ForestShape shape{.features = 28, .trees = 2, .depth = 8, .ragged = false};
  const Model model = made_up_forest(random_, shape);
  const TrickyRows rows(random_, kSome, shape.features, false);
  const KernelCounts counts =
      counts_of("walk_exactly", model, PredictionKind::kContributions, rows.rows);
  const std::size_t splits = kSome * shape.trees * 255;
  EXPECT_EQ(counts.double_divisions, 0);
  EXPECT_LT(counts.double_operations, 60 * splits);
  EXPECT_GT(counts.global_atomics.operations, 0);
  EXPECT_LE(counts.global_atomics.requests, splits / 32);
  EXPECT_EQ(counts.global_atomics.address_conflicts, 0);
  EXPECT_EQ(counts.stores.requests, 0);
}

TEST_F(PredictionCost, MemoryThatIsKeptIsBoundedAndGoesWithTheCache) {
  const std::uint64_t before = gpu_simulator::counters().bytes_in_use;
  {
    PredictorCache cache;
    std::vector<float> out(1);
    std::vector<std::uint64_t> used;
    for (std::size_t end = model_.rounds(); end > 0; --end) {
      cache.get(model_, on_gpu({.rounds = {0, end}}))
          ->predict(dataset_of(rows_.rows.slice(0, 1)), out);
      used.push_back(gpu_simulator::counters().bytes_in_use);
    }
    EXPECT_GT(used.front(), before);
    EXPECT_LE(used.back(), used[2]);
  }
  EXPECT_EQ(gpu_simulator::counters().bytes_in_use, before);
}

}  // namespace
}  // namespace treering
