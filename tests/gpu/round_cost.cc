// What a round asks of the GPUs and the network, as the simulator counts it.

#include <barrier>
#include <random>

#include "gpu/worker_gpus.h"
#include "gpu_simulator/control.h"
#include "gpu_support.h"
#include "learn/trainer.h"
#include "unit/problem.h"

namespace treering {
namespace {

constexpr std::uint64_t kLevels = 4;
constexpr std::uint32_t kFeatures = 5;

// Dense, and with enough signal that every tree is full.
Problem full_trees(std::size_t rows) {
  Problem problem(0, 0);
  problem.params = {.max_depth = kLevels, .max_bin = 32};
  problem.schema = {.features = kFeatures};
  std::mt19937 random(1);
  for (std::size_t row = 0; row < rows; ++row) {
    float label = 0;
    for (std::uint32_t feature = 0; feature < kFeatures; ++feature) {
      label += problem.values.emplace_back(static_cast<float>(random() % 1000));
    }
    problem.labels.push_back(label);
  }
  return problem;
}

struct Cost : gpu_simulator::Counters {
  std::uint64_t tcp_calls = 0;  // of one worker
};

// Of the second round, over all workers. The only set that is scored is the training set.
Cost cost_of_a_round(const Problem& problem, const std::vector<std::int32_t>& counts) {
  std::vector<gpu_simulator::Counters> seen;
  std::barrier all(std::ssize(counts),
                   [&]() noexcept { seen.push_back(gpu_simulator::counters()); });
  Cost cost;
  run_job(counts.size(), [&](Group& group) {
    ThreadPool pool(1);
    gpu::WorkerGpus gpus({.wanted = true, .count = counts[group.rank()]});
    gpus.place(group);
    TrainingData data = problem.share(part_of(problem.rows(), group.size(), group.rank()));
    data.sets.resize(1);
    Trainer trainer(problem.params, {2}, std::move(data), gpus.device(pool), pool);
    trainer.synchronise(group);
    const auto connection = gpus.connect(group);
    trainer.boost(group);
    all.arrive_and_wait();
    const std::uint64_t calls = group.calls();
    trainer.boost(group);
    all.arrive_and_wait();
    if (group.rank() == 0) cost.tcp_calls = group.calls() - calls;
    EXPECT_EQ(trainer.records().back().trees[0].nodes.size(), (2U << kLevels) - 1);
  });
  using gpu_simulator::Counters;
  for (const auto counter :
       {&Counters::launches, &Counters::synchronisations, &Counters::bytes_to_device,
        &Counters::bytes_to_host, &Counters::allocations, &Counters::collectives}) {
    cost.*counter = seen.at(1).*counter - seen.at(0).*counter;
  }
  return cost;
}

// Gradients, the root's total, margins and the metric. Each level plans and builds histograms, and
// all but the first plan and make a partition.
constexpr std::uint64_t kLaunchesOfEachGpu = 4 + 2 * kLevels + 2 * (kLevels - 1);
// Subtraction, search and the choice of winners.
constexpr std::uint64_t kLaunchesOfEachWorker = 3 * kLevels;
// The gradients' scale, the root's total, the levels and the metric.
constexpr std::uint64_t kWaits = 2 + kLevels + 1;

TEST(GpuCost, OneGpuWaitsOnceForEachLevelAndAllocatesNothing) {
  const Cost cost = cost_of_a_round(full_trees(1000), {1});
  EXPECT_EQ(cost.launches, kLaunchesOfEachGpu + kLaunchesOfEachWorker);
  EXPECT_EQ(cost.synchronisations, kWaits);
  EXPECT_EQ(cost.collectives, 0U);
  EXPECT_EQ(cost.allocations, 0U);
}

TEST(GpuCost, OnlyAFewBytesForEachNodeCrossTheBus) {
  const Cost few = cost_of_a_round(full_trees(1000), {1});
  const Cost many = cost_of_a_round(full_trees(5000), {1});
  EXPECT_EQ(many.bytes_to_device, few.bytes_to_device);
  EXPECT_EQ(many.bytes_to_host, few.bytes_to_host);
  EXPECT_LT(many.bytes_to_device + many.bytes_to_host, 200 * (2U << kLevels));
}

using GpuCostOver = OverEachTransport;
INSTANTIATE_TEST_SUITE_P(Gpu, GpuCostOver, each_transport(), transport_name);

TEST_P(GpuCostOver, ThreeGpusInTwoWorkers) {
  const Cost cost = cost_of_a_round(full_trees(1000), {1, 2});
  EXPECT_EQ(cost.launches, 3 * kLaunchesOfEachGpu + 2 * kLaunchesOfEachWorker);
  EXPECT_EQ(cost.allocations, 0U);
  if (nccl()) {
    EXPECT_EQ(cost.collectives, 3 * (2 + kLevels));
    EXPECT_EQ(cost.synchronisations, 3 * kWaits);
    EXPECT_EQ(cost.tcp_calls, 1U) << "only the metrics";
  } else {
    EXPECT_EQ(cost.collectives, 0U);
    // Sums go back from the host: two to each GPU, and each level's to a worker's first.
    EXPECT_EQ(cost.synchronisations, 3 * (kWaits + 2) + 2 * kLevels);
    EXPECT_EQ(cost.tcp_calls, 2 * kLevels + 3) << "as on the CPU";
  }
}

}  // namespace
}  // namespace treering
