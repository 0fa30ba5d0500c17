// The fixed-point metrics and gradients of ranking, against their definitions in double precision.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "learn/objectives/queries.h"

namespace treering {
namespace {

struct List {
  List(std::uint32_t rows, std::uint32_t grades) : order(rows) {
    std::mt19937 random(rows);
    for (std::uint32_t row = 0; row < rows; ++row) {
      labels.push_back(row == 0 ? 1 : static_cast<float>(random() % grades));
      margins.push_back(static_cast<float>(random() % 200) / 32);
    }
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [&](std::size_t row) { return margins[row]; });
    for (const std::size_t row : order) listed.push_back(labels[row]);
  }

  std::vector<float> labels;
  std::vector<float> margins;
  std::vector<std::size_t> order;
  std::vector<float> listed;  // the labels in that order
};

double dcg(std::span<const float> listed, std::size_t length) {
  double sum = 0;
  for (std::size_t i = 0; i < std::min(length, listed.size()); ++i)
    sum += (std::exp2(double{listed[i]}) - 1) / std::log2(static_cast<double>(i) + 2);
  return sum;
}

double ideal_dcg(std::vector<float> labels, std::size_t length) {
  std::ranges::sort(labels, std::greater{});
  return dcg(labels, length);
}

double average_precision(std::span<const float> listed) {
  double hits = 0;
  double sum = 0;
  for (std::size_t i = 0; i < listed.size(); ++i) {
    hits += listed[i];
    sum += listed[i] * hits / static_cast<double>(i + 1);
  }
  return sum / hits;
}

// Each pair is really swapped, and the metric worked out again.
std::vector<std::pair<double, double>> naive_gradients(const Params& params, const List& list) {
  const std::size_t rows = list.labels.size();
  const auto metric = [&](std::span<const float> listed) {
    return params.objective == Objective::kRankMap
               ? average_precision(listed)
               : dcg(listed, rows) / ideal_dcg(list.labels, params.pairs());
  };
  std::vector<std::pair<double, double>> sums(rows);
  double total = 0;
  for (std::size_t i = 0; i < std::min<std::size_t>(params.pairs(), rows); ++i) {
    for (std::size_t j = i + 1; j < rows; ++j) {
      if (list.listed[i] == list.listed[j]) continue;
      std::vector<float> swapped = list.listed;
      std::swap(swapped[i], swapped[j]);
      const std::size_t better = list.order[list.listed[i] > list.listed[j] ? i : j];
      const std::size_t worse = list.order[i] + list.order[j] - better;
      const double lead = list.margins[better] - list.margins[worse];
      const double change = params.objective == Objective::kRankPairwise
                                ? 1
                                : std::abs(metric(swapped) - metric(list.listed));
      const double stake = change / (std::abs(lead) + 0.01);
      const double chance = 1 / (1 + std::exp(-lead));
      sums[better].first -= (1 - chance) * stake;
      sums[worse].first += (1 - chance) * stake;
      for (const std::size_t row : {better, worse})
        sums[row].second += 2 * chance * (1 - chance) * stake;
      total += 2 * (1 - chance) * stake;
    }
  }
  for (auto& [gradient, hessian] : sums) {
    gradient *= std::log2(1 + total) / total;
    hessian *= std::log2(1 + total) / total;
  }
  return sums;
}

TEST(Ranking, GradientsAreThoseOfSwappingEachPair) {
  ThreadPool pool(1);
  for (const Objective objective :
       {Objective::kRankPairwise, Objective::kRankNdcg, Objective::kRankMap}) {
    for (const std::uint32_t rows : {9U, 40U, 150U}) {
      const List list(rows, objective == Objective::kRankMap ? 2 : 5);
      const Params params{.objective = objective};
      Dataset data;
      data.labels = list.labels;
      data.query_starts = {0, rows};
      std::vector<GradientPair> found(rows);
      ranking_gradients(params, data, list.margins, 1, RandomKey(0), pool, found);
      const auto expected = naive_gradients(params, list);
      const double tolerance =
          1e-5 * std::ranges::max(expected, {}, [](const auto& sum) { return sum.second; }).second;
      ASSERT_GT(tolerance, 0);
      for (std::size_t row = 0; row < rows; ++row) {
        ASSERT_NEAR(found[row].gradient, expected[row].first, tolerance) << name_of(objective);
        ASSERT_NEAR(found[row].hessian, expected[row].second, tolerance) << name_of(objective);
      }
    }
  }
}

double score(const QueryMetric& metric, std::span<const float> margins, const List& list) {
  return score_of(metric, score_query(metric, margins, list.labels));
}

TEST(Ranking, MetricsKeepNearlyAllDigitsOfADouble) {
  for (const std::uint32_t rows : {1U, 30U, 50'000U}) {
    const List graded(rows, 32);
    const List binary(rows, 2);
    for (const std::uint32_t length : {10U, UINT32_MAX}) {
      EXPECT_NEAR(score({Metric::kNdcg, length}, graded.margins, graded),
                  dcg(graded.listed, length) / ideal_dcg(graded.labels, length), 1e-11);
    }
    EXPECT_NEAR(score({Metric::kMap}, binary.margins, binary), average_precision(binary.listed),
                1e-11);
  }
}

TEST(Ranking, APerfectOrderScoresExactlyOne) {
  const List graded(777, 5);
  const List binary(777, 2);
  EXPECT_EQ(score({Metric::kNdcg}, graded.labels, graded), 1);
  EXPECT_EQ(score({Metric::kMap}, binary.labels, binary), 1);
  EXPECT_EQ(score({Metric::kAucpr}, binary.labels, binary), 1);
}

}  // namespace
}  // namespace treering
