// What objectives and metrics send over the bus in a round, and what their kernels do.

#include <fmt/ranges.h>

#include <barrier>

#include "gpu/worker_gpus.h"
#include "gpu_simulator/control.h"
#include "gpu_support.h"
#include "learn/trainer.h"
#include "ranked_rows.h"

namespace treering {
namespace {

using Settings = std::vector<std::string>;

constexpr std::uint32_t kQueryRows = 20;
constexpr std::uint32_t kFewQueries = 4;
constexpr std::uint32_t kManyQueries = 24;

struct Cost {
  std::uint64_t to_device = 0;
  std::uint64_t to_host = 0;
  std::uint64_t between_devices = 0;
  std::uint64_t allocations = 0;
  std::uint64_t waits = 0;
};

// Of the second round, over all workers. Both sets are scored. Kernels are counted on request.
Cost cost_of_a_round(const RankedRows& rows, const std::vector<std::int32_t>& counts = {1},
                     bool count_kernels = false) {
  std::vector<gpu_simulator::Counters> seen;
  std::barrier all(std::ssize(counts), [&]() noexcept {
    if (seen.empty()) gpu_simulator::count_kernels(count_kernels);
    seen.push_back(gpu_simulator::counters());
  });
  run_job(counts.size(), [&](Group& group) {
    ThreadPool pool(1);
    gpu::WorkerGpus gpus({.wanted = true, .count = counts[group.rank()]});
    gpus.place(group);
    const auto is_own = [&](std::size_t index) { return index % group.size() == group.rank(); };
    Trainer trainer(rows.params, {}, rows.share(is_own), gpus.device(pool), pool);
    trainer.synchronise(group);
    const auto connection = gpus.connect(group);
    for (int round = 0; round < 2; ++round) {
      trainer.boost(group);
      all.arrive_and_wait();
    }
  });
  const gpu_simulator::Counters& before = seen.at(0);
  const gpu_simulator::Counters& after = seen.at(1);
  return {after.bytes_to_device - before.bytes_to_device,
          after.bytes_to_host - before.bytes_to_host,
          after.bytes_between_devices - before.bytes_between_devices,
          after.allocations - before.allocations, after.synchronisations - before.synchronisations};
}

// Trees are single leaves, so that they are alike for any number of rows.
RankedRows rows_for(Settings settings, bool queries, std::uint32_t groups) {
  settings.emplace_back("gamma=1e30");
  RankedRows rows({std::vector(groups, kQueryRows), queries, 2, 1, true}, settings);
  if (rows.params.objective == Objective::kGamma) std::ranges::replace(rows.labels, 0.0F, 0.5F);
  if (rows.params.objective == Objective::kAft) {
    rows.shape.targets = 2;
    rows.labels.assign(2 * rows.labels.size(), 1);
  }
  return rows;
}

// What a row more in both sets adds, in bytes. Nothing may be allocated, and one GPU waits once.
Cost growth(const Settings& settings, bool queries, const std::vector<std::int32_t>& counts = {1}) {
  const Cost few = cost_of_a_round(rows_for(settings, queries, kFewQueries), counts);
  const Cost many = cost_of_a_round(rows_for(settings, queries, kManyQueries), counts);
  EXPECT_EQ(many.allocations, 0U);
  EXPECT_TRUE(many.waits == 1 || counts != std::vector{1}) << many.waits << " waits";
  const auto per_row = [&](std::uint64_t Cost::* bytes) {
    return divide_up(many.*bytes - few.*bytes,
                     std::size_t{kManyQueries - kFewQueries} * kQueryRows);
  };
  return {per_row(&Cost::to_device), per_row(&Cost::to_host), per_row(&Cost::between_devices)};
}

void expect_no_growth(const Settings& settings, bool queries,
                      const std::vector<std::int32_t>& counts = {1}) {
  SCOPED_TRACE(fmt::format("{}, queries: {}", settings, queries));
  const Cost more = growth(settings, queries, counts);
  EXPECT_EQ(more.to_device, 0U);
  EXPECT_EQ(more.to_host, 0U);
}

constexpr const char* kOrderMetrics = "eval_metric=auc,aucpr,ndcg,ndcg@3,map,pre@5";

TEST(MetricsCost, NothingThatGrowsWithTheRowsCrossesTheBusForAnyObjective) {
  for (std::size_t i = 0; i < static_cast<std::size_t>(Objective::kCox); ++i) {
    const auto objective = static_cast<Objective>(i);
    Settings settings = {fmt::format("objective={}", name_of(objective))};
    if (is_multiclass(objective)) settings.emplace_back("num_class=2");
    if (objective == Objective::kQuantile) settings.emplace_back("quantile_alpha=[0.3,0.6]");
    expect_no_growth(settings, is_ranking(objective));
    settings.emplace_back("lambdarank_pair_method=mean");
    if (is_ranking(objective)) expect_no_growth(settings, true);
  }
}

TEST(MetricsCost, NorForAnyMetric) {
  const std::vector<Settings> cases = {
      {"objective=reg:logistic", "quantile_alpha=0.5",
       "eval_metric=rmse,mae,logloss,error,rmsle,mape,mphe,quantile,poisson-nloglik,gamma-nloglik,"
       "gamma-deviance,tweedie-nloglik@1.5"},
      {"objective=multi:softprob", "num_class=2", "eval_metric=mlogloss,merror,auc,aucpr"},
      {"objective=survival:aft", "eval_metric=aft-nloglik,interval-regression-accuracy"},
      {"objective=binary:logistic", kOrderMetrics}};
  std::set<Metric> covered;
  for (const Settings& settings : cases) {
    for (const bool queries : {false, true}) expect_no_growth(settings, queries);
    for (const MetricSpec& metric : rows_for(settings, false, 1).params.metrics)
      covered.insert(metric.kind);
  }
  EXPECT_EQ(covered.size(), static_cast<std::size_t>(Metric::kPrecision)) << "all but one internal";
}

using MetricsCostOver = OverEachTransport;
INSTANTIATE_TEST_SUITE_P(Gpu, MetricsCostOver, each_transport(), transport_name);

TEST_P(MetricsCostOver, QueriesStayOnTheirGpus) {
  expect_no_growth({"objective=rank:ndcg", kOrderMetrics}, true, {1, 2});
}

TEST_P(MetricsCostOver, OneWorkersGpusGatherAmongThemselves) {
  const Cost more = growth({"objective=binary:logistic", kOrderMetrics}, false, {2});
  EXPECT_EQ(more.to_device + more.to_host, 0U);
  EXPECT_LE(more.between_devices, 2 * sizeof(float));
}

TEST_P(MetricsCostOver, WorkersOrderAllRowsOnTheHostOnlyWithoutNccl) {
  // A key and two running sums for an area, and a prediction for a set that is one query.
  for (const auto& [metric, bytes] :
       {std::pair{"eval_metric=auc", 20U}, std::pair{"eval_metric=ndcg", 4U}}) {
    const Cost more = growth({"objective=binary:logistic", metric}, false, {1, 2});
    EXPECT_EQ(more.to_device, 0U);
    EXPECT_EQ(more.to_host, nccl() ? 0 : 2 * bytes) << metric;
  }
}

TEST(MetricsCost, PairsOfRowsUseNoDoublesAndFewAtomics) {
  constexpr std::uint32_t kRows = 1200;
  for (const std::uint32_t queries : {1U, 10U}) {
    cost_of_a_round({{std::vector(queries, kRows / queries), true, 5}, {"objective=rank:ndcg"}},
                    {1}, true);
    const gpu_simulator::KernelCounts pairs = gpu_simulator::kernel_counts("add_top_pairs");
    EXPECT_EQ(pairs.launches, 1U);
    EXPECT_EQ(pairs.double_operations, 0U);
    EXPECT_LT(pairs.global_atomics.operations, 4.1 * kRows);
    // Two passes over 32 pairs for each row, with most lanes busy.
    EXPECT_LT(pairs.warp_instructions * 32, 64 * 150 * kRows);
  }
  gpu_simulator::count_kernels(false);
}

}  // namespace
}  // namespace treering
