#include <algorithm>
#include <map>
#include <numeric>
#include <random>

#include "base/arithmetic.h"
#include "binning/bin_finder.h"
#include "binning/bin_layout.h"
#include "dataset/categories/categories.h"
#include "host_layout.h"
#include "support.h"

namespace treering {
namespace {

TEST(Categories, SortIntegersByValueAndTextByBytes) {
  EXPECT_EQ(sort_categories({"10", "9.0", "-3", "9"}), (Categories{{"-3", "9", "10"}, true}));
  EXPECT_EQ(sort_categories({"é", "b", "10", "B", "9"}),
            (Categories{{"10", "9", "B", "b", "é"}, false}));
  EXPECT_EQ(sort_categories({"7", "007"}), (Categories{{"007", "7"}, false}));
}

// The layout of one column, with each worker holding every `workers`-th value.
BinLayout layout_of(const std::vector<float>& values, const std::vector<float>& weights,
                    std::size_t max_bin, std::size_t workers = 1) {
  BinLayout result;
  run_job(workers, [&](Group& group) {
    std::vector<float> own;
    Dataset data;
    for (std::size_t i = group.rank(); i < values.size(); i += workers) {
      own.push_back(values[i]);
      if (!weights.empty()) data.weights.edit().push_back(weights[i]);
    }
    data.add({0, {own.size(), own.data(), 1}});
    ThreadPool pool(2);
    const BinLayout layout =
        make_bin_layout(group, data, {1}, sum_up(group, data, pool), max_bin, pool);
    if (group.rank() == workers - 1) result = layout;
  });
  return result;
}

TEST(BinFinder, AgreesWithTheBinarySearch) {
  for (std::uint32_t seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    std::normal_distribution<float> normal;
    const auto draw = [&]() -> float {
      const float x = normal(random);
      const std::array kinds = {x,
                                std::exp(9 * x),
                                std::round(3 * x),
                                1000 + x / 1000,
                                x * 1e-42F,
                                std::abs(x) > 1.5F ? std::copysign(3e38F, x) : x};
      return kinds.at(seed % kinds.size());
    };
    std::vector<float> values(2000);
    std::ranges::generate(values, draw);
    const BinLayout layout = layout_of(values, {}, seed < 40 ? 255 : 2 + seed % 7);
    const Column& column = layout.columns.at(0);
    for (const float cut : layout.cuts)
      values.insert(values.end(), {cut, std::nextafter(cut, -INFINITY)});
    values.insert(values.end(), {0.0F, -0.0F, 3.4e38F, -3.4e38F, kMissing, -kMissing});
    const BinFinder finder(layout, column);
    for (const float value : values) {
      std::uint8_t bin = 0;
      finder.find({&value, 1}, &bin);
      ASSERT_EQ(bin, is_nan(value) ? column.codes() - 1 : find_bin(layout, column, value))
          << "seed " << seed << ", value " << value;
    }
  }
}

TEST(Cuts, GiveEachOfFewValuesABin) {
  std::vector<float> distinct = {-3e38F, 0, 1e-45F};
  while (distinct.size() < 256)
    distinct.push_back(std::nextafter(std::max(distinct.back(), 1.0F), 2.0F));
  std::vector<float> values(100'000, 0);
  values.insert(values.end(), distinct.begin(), distinct.end());
  values.push_back(kMissing);
  std::vector<float> cuts = layout_of(values, {}, 256, 3).cuts;
  ASSERT_EQ(cuts.size(), 256U);
  cuts.pop_back();
  EXPECT_EQ(cuts, std::vector(distinct.begin() + 1, distinct.end()));
}

TEST(Cuts, AreTheSameWhenATallColumnIsSortedInRuns) {
  std::mt19937 random(6);
  std::vector<float> values(2'200'000);
  std::vector<float> weights;
  for (float& value : values) {
    value = static_cast<float>(random() % 1'000'000) / 7;
    weights.push_back(static_cast<float>(1 + random() % 9));
  }
  // One worker has three runs, and each of three workers has one.
  EXPECT_EQ(layout_of(values, {}, 256, 1).cuts, layout_of(values, {}, 256, 3).cuts);
  EXPECT_EQ(layout_of(values, weights, 256, 1).cuts, layout_of(values, weights, 256, 3).cuts);
}

TEST(Cuts, BalanceWeightAndIgnoreOrderAndSharding) {
  std::mt19937 random(5);
  std::vector<float> values(50'000);
  for (float& value : values)
    value = random() % 3 == 0 ? 1.0F : std::lognormal_distribution<float>(0, 3)(random);
  for (const bool weighted : {false, true}) {
    const auto weight_of = [&](float value) { return weighted && value > 2 ? 5.0F : 1.0F; };
    const auto find = [&](std::size_t workers) {
      std::ranges::shuffle(values, random);
      std::vector<float> weights(weighted ? values.size() : 0);
      for (std::size_t i = 0; i < weights.size(); ++i) weights[i] = weight_of(values[i]);
      return layout_of(values, weights, 64, workers).cuts;
    };
    const std::vector<float> cuts = find(1);
    EXPECT_EQ(find(5), cuts);
    ASSERT_EQ(cuts.size(), 64U);

    const auto bin_of = [&](float value) {
      return std::ranges::upper_bound(cuts, value) - cuts.begin();
    };
    std::map<std::ptrdiff_t, double> held;
    double total = 0;
    for (const float value : values) {
      if (value == 1) continue;
      held[bin_of(value)] += weight_of(value);
      total += weight_of(value);
    }
    EXPECT_FALSE(held.contains(bin_of(1))) << "the heavy value has a bin to itself";
    for (const auto& [bin, weight] : held) EXPECT_LT(weight, 1.3 * total / 63) << bin;
  }
}

TEST(Cuts, NeverExceedMaxBin) {
  std::mt19937 random(6);
  for (int trial = 0; trial < 60; ++trial) {
    const std::size_t max_bin = 2 + random() % 12;
    std::vector<float> values(40);
    std::iota(values.begin(), values.end(), 0.0F);
    std::vector<float> weights;
    while (weights.size() < values.size())
      weights.push_back(random() % 8 == 0 ? 1000.0F : static_cast<float>(random() % 3));
    const std::vector<float> cuts = layout_of(values, weights, max_bin).cuts;
    EXPECT_TRUE(cuts.size() >= 2 && cuts.size() <= max_bin)
        << "trial " << trial << ": " << cuts.size();
  }
}

}  // namespace
}  // namespace treering
