// What depends on the order of predictions, on GPUs against the CPU: areas under curves, and the
// metrics and gradients of ranking.

#include <fmt/ranges.h>

#include "cpu/cpu_device.h"
#include "gpu/worker_gpus.h"
#include "gpu_support.h"
#include "learn/trainer.h"
#include "model/model_file.h"
#include "ranked_rows.h"
#include "unit/problem.h"

namespace treering {
namespace {

using Settings = std::vector<std::string>;
using Sizes = std::vector<std::uint32_t>;

struct Outcome {
  std::string model;
  std::vector<double> scores;  // -1 stands for NaN, which would never compare equal
};

// Workers take the groups in turn, so their rows are interleaved. From three workers up, the first
// has none. `later` are settings for a third round.
Outcome train(const RankedRows& rows, const std::vector<std::int32_t>& counts,
              const std::optional<Params>& later = std::nullopt) {
  const std::size_t idle = counts.size() > 2 ? 1 : 0;
  std::vector<Outcome> outcomes(counts.size());
  run_job(counts.size(), [&](Group& group) {
    const std::int32_t count = counts[group.rank()];
    ThreadPool pool(1);
    gpu::WorkerGpus gpus({.wanted = true, .count = count});
    gpus.place(group);
    if (gpus.count() != static_cast<std::size_t>(count)) throw Error(gpus.warning());
    Trainer trainer(rows.params, {}, rows.share([&](std::size_t index) {
      return idle + index % (group.size() - idle) == group.rank();
    }),
                    count > 0 ? gpus.device(pool) : cpu_device(pool, choose_kernels()), pool);
    trainer.synchronise(group);
    const auto connection = gpus.connect(group);
    trainer.boost(group);
    trainer.boost(group);
    if (later) {
      EXPECT_FALSE(trainer.set_params(*later));
      trainer.boost(group);
    }
    Outcome& outcome = outcomes[group.rank()] = {to_json(model_of(trainer))};
    for (const RoundRecord& record : trainer.records()) {
      for (const double score : record.scores) outcome.scores.push_back(is_nan(score) ? -1 : score);
    }
    group.barrier();
  });
  for (const Outcome& outcome : outcomes) EXPECT_EQ(outcome.scores, outcomes[0].scores);
  return outcomes[0];
}

// Returns the scores.
std::vector<double> expect_the_cpus_bytes(const RankedRows::Shape& shape, const Settings& settings,
                                          const std::vector<std::int32_t>& counts = {1}) {
  SCOPED_TRACE(fmt::format("{} on {} in {} groups", settings, counts, shape.groups.size()));
  const RankedRows rows(shape, settings);
  const Outcome expected = train(rows, {0});
  const Outcome found = train(rows, counts);
  EXPECT_EQ(found.scores, expected.scores);
  EXPECT_TRUE(found.model == expected.model);
  return found.scores;
}

void expect_telling_scores(const RankedRows::Shape& shape, const Settings& settings,
                           const std::vector<std::int32_t>& counts = {1}) {
  const std::vector<double> scores = expect_the_cpus_bytes(shape, settings, counts);
  ASSERT_FALSE(scores.empty());
  EXPECT_GT(std::ranges::min(scores), 0.1);
  EXPECT_LT(std::ranges::min(scores), 1);
  EXPECT_LE(std::ranges::max(scores), 1);
}

// Around the sizes of a warp, of the top pairs and of a block.
Sizes mixed_sizes() { return {5, 1, 2, 3, 31, 32, 33, 1, 1, 63, 64, 65, 7, 120, 300, 4}; }

constexpr const char* kAreas = "eval_metric=auc,aucpr";
constexpr const char* kLists = "eval_metric=ndcg,ndcg@5-,map,map@40,pre,pre@7";
constexpr const char* kAll = "eval_metric=ndcg,ndcg@5-,map,map@3-,pre@4,aucpr,auc";

TEST(GpuOrder, GivesTheCpusAreasForAnyNumberOfTies) {
  for (const std::uint32_t levels : {0U, 40U, 1'000'000U}) {
    for (const bool weighted : {false, true}) {
      expect_telling_scores({{10, 1500 * effort()}, false, 2, 1, weighted, levels},
                            {"objective=binary:logistic", kAreas});
    }
  }
}

TEST(GpuOrder, GivesThemBeyondOneTileOfTheSort) {
  expect_telling_scores({{12'000 * effort() * effort()}, false, 2, 1, true, 30'000},
                        {"objective=binary:logitraw", kAreas});
}

TEST(GpuOrder, GivesThemForEveryLinkAndNumberOfOutputs) {
  for (const bool queries : {false, true}) {
    const RankedRows::Shape shape{{20, 90, 45}, queries, 2, 1, !queries, 50};
    RankedRows::Shape classes = shape;
    classes.grades = 3;
    expect_telling_scores(classes, {"objective=multi:softprob", "num_class=3", kAreas});
    RankedRows::Shape targets = shape;
    targets.targets = 2;
    expect_telling_scores(targets, {"objective=binary:logistic", kAreas});
    for (const char* objective : {"objective=count:poisson", "objective=binary:hinge"})
      expect_telling_scores(shape, {objective, kAreas});
    for (const char* levels : {"quantile_alpha=0.5", "quantile_alpha=[0.4,0.6]"})
      expect_telling_scores(shape, {"objective=reg:quantileerror", levels, kAreas});
  }
}

TEST(GpuOrder, HasNoAreaForOneClass) {
  for (const bool queries : {false, true}) {
    EXPECT_EQ(expect_the_cpus_bytes({{1, 2}, queries, 1},
                                    {"objective=reg:logistic", "base_score=0.5", kAreas}),
              std::vector<double>(8, -1));
  }
}

TEST(GpuOrder, TreatsASetWithoutQueriesAsOne) {
  for (const std::uint32_t levels : {0U, 1000U}) {
    expect_telling_scores({{1300 * effort()}, false, 2, 1, false, levels},
                          {"objective=binary:logistic", kAll});
  }
}

TEST(GpuOrder, GivesTheCpusRankingForEveryObjectiveAndWayToPair) {
  std::uint32_t cases = 0;
  for (const char* objective :
       {"objective=rank:pairwise", "objective=rank:ndcg", "objective=rank:map"}) {
    for (const Settings& pairing : std::vector<Settings>{
             {},
             {"lambdarank_num_pair_per_sample=3", "lambdarank_score_normalization=0"},
             {"lambdarank_num_pair_per_sample=100", "lambdarank_normalization=0"},
             {"lambdarank_pair_method=mean"},
             {"lambdarank_pair_method=mean", "lambdarank_num_pair_per_sample=4"}}) {
      Settings settings = pairing;
      ++cases;
      settings.insert(settings.end(), {objective, cases % 5 == 1 ? kAll : "eval_metric=ndcg@10"});
      expect_telling_scores({mixed_sizes(), true, 2, 1, cases % 2 == 0, cases % 3 * 500}, settings);
    }
  }
}

TEST(GpuOrder, GivesItForGradedLabels) {
  for (const char* method : {"lambdarank_pair_method=topk", "lambdarank_pair_method=mean"}) {
    expect_telling_scores({mixed_sizes(), true, 32, 1, true, 100},
                          {"objective=rank:ndcg", method, "eval_metric=ndcg,auc"});
    expect_telling_scores(
        {mixed_sizes(), true, 5000, 1, false, 100},
        {"objective=rank:ndcg", method, "ndcg_exp_gain=0", "eval_metric=ndcg@20,auc"});
  }
}

TEST(GpuOrder, GivesItForOneLongQueryAndForManyShortOnes) {
  Sizes many;
  for (std::uint32_t i = 0; i < 700 * effort(); ++i) many.push_back(1 + i % 4);
  for (const Sizes& sizes : {Sizes{2100 * effort()}, Sizes{3, 5200 * effort(), 2}, many}) {
    expect_telling_scores({sizes, true, 2, 1, false, 3000},
                          {"objective=rank:map", "lambdarank_num_pair_per_sample=5", kAll});
  }
}

TEST(GpuOrder, FollowsAChangeOfPairsBetweenRounds) {
  const RankedRows rows({mixed_sizes(), true, 4}, {"objective=rank:ndcg", "eval_metric=ndcg"});
  Params later = rows.params;
  later.pairs_per_row = 2;
  const Outcome expected = train(rows, {0}, later);
  EXPECT_TRUE(train(rows, {1}, later).model == expected.model);
  EXPECT_FALSE(train(rows, {0}, rows.params).model == expected.model);
}

TEST(GpuOrder, RefusesARankingMarginThatIsNotFinite) {
  RankedRows rows({{4, 6}, true, 2, 1, false, 10}, {"objective=rank:pairwise"});
  rows.margins[7] = INFINITY;
  Group alone;
  ThreadPool pool(1);
  gpu::WorkerGpus gpus({.wanted = true});
  gpus.place(alone);
  for (const bool on_gpu : {true, false}) {
    Trainer trainer(rows.params, {}, rows.share([](std::size_t /*group*/) { return true; }),
                    on_gpu ? gpus.device(pool) : cpu_device(pool, choose_kernels()), pool);
    trainer.synchronise(alone);
    const auto connection = gpus.connect(alone);
    EXPECT_TRUE(mentions(message_of<InputError>([&] { trainer.boost(alone); }), {"not finite"}));
  }
}

using OrderInLayouts = OverEachTransport;
INSTANTIATE_TEST_SUITE_P(Gpu, OrderInLayouts, each_transport(), transport_name);

TEST_P(OrderInLayouts, GivesTheBytesOfTheCpu) {
  const Sizes sizes = {9, 1, 40, 3, 70, 33, 2, 18};
  for (const std::vector<std::int32_t>& counts :
       {std::vector{3}, std::vector{1, 2}, std::vector{1, 2, 1}, std::vector{0, 2}}) {
    expect_telling_scores({sizes, false, 2, 1, true, 5},
                          {"objective=binary:logistic", kLists, kAreas}, counts);
    expect_telling_scores({sizes, false, 3, 1, false, 50},
                          {"objective=multi:softprob", "num_class=3", kAreas}, counts);
    expect_telling_scores({sizes, true, 2, 2, false, 50}, {"objective=binary:logistic", kAreas},
                          counts);
    expect_telling_scores({sizes, true, 2, 1, true, 50},
                          {"objective=rank:ndcg", "lambdarank_pair_method=mean", kAll}, counts);
  }
}

TEST_P(OrderInLayouts, TakesWeightsThatOnlySomeWorkersHave) {
  RankedRows rows({{50, 70}, false, 2, 1, true, 20}, {"objective=binary:logistic", kAreas});
  std::fill_n(rows.weights.begin(), 50, 1.0F);
  EXPECT_EQ(train(rows, {2, 1}).scores, train(rows, {0}).scores);
}

TEST_P(OrderInLayouts, LeavesGpusEmptyRatherThanDivideAQuery) {
  expect_telling_scores({{90}, true, 2, 1, false, 50}, {"objective=rank:map", kAll}, {3});
}

}  // namespace
}  // namespace treering
