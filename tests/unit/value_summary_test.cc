#include "base/value_summary.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "base/value_passes.h"

namespace treering {
namespace {

using Limits = std::numeric_limits<float>;

TEST(ValueSummary, DescribesAnyOneFloat) {
  std::vector<float> values = {0.0F,
                               -0.0F,
                               0x1p23F,
                               0x1p23F - 0.5F,
                               0x1p23F + 1,
                               Limits::max(),
                               Limits::infinity(),
                               -Limits::infinity(),
                               Limits::denorm_min(),
                               Limits::quiet_NaN()};
  std::mt19937 random(1);
  while (values.size() < 20'000)
    values.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(random())));
  for (const float value : values) {
    const ValueSummary summary = summarise({&value, 1});
    ASSERT_EQ(summary.has(ValueSummary::kNan), std::isnan(value)) << value;
    ASSERT_EQ(summary.has_numbers(), !std::isnan(value)) << value;
    ASSERT_EQ(summary.finite(), !std::isinf(value)) << value;
    if (std::isnan(value)) continue;
    ASSERT_EQ(summary.has(ValueSummary::kFraction), value != std::floor(value)) << value;
    ASSERT_EQ(summary.has(ValueSummary::kNegativeZero), value == 0 && std::signbit(value));
    ASSERT_EQ(summary.lowest(), value);
    ASSERT_EQ(summary.highest(), value);
  }
}

TEST(ValuePasses, CombineTheWorkOfAllTasks) {
  std::vector<float> values(300'001, 2);
  values.front() = 7;
  values[140'000] = -0.0F;
  values.back() = -1.5F;
  ThreadPool pool(3);
  const ValueSummary summary = summarise(values, pool);
  EXPECT_EQ(summary.lowest(), -1.5F);
  EXPECT_EQ(summary.highest(), 7);
  EXPECT_EQ(summary.flags, ValueSummary::kFraction | ValueSummary::kNegativeZero);
  EXPECT_EQ(sum_exactly(values, pool).value(), 2 * 299'998 + 7 - 1.5);
  EXPECT_FALSE(summarise({}, pool).has_numbers());
}

}  // namespace
}  // namespace treering
