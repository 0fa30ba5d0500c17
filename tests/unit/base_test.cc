#include <algorithm>
#include <cfenv>
#include <cmath>
#include <random>
#include <set>

#include "base/cores.h"
#include "base/fixed_point.h"
#include "base/index_set.h"
#include "base/radix_sort.h"
#include "base/random.h"
#include "base/system.h"
#include "base/text.h"
#include "base/threads.h"
#include "io/file.h"
#include "support.h"

namespace treering {
namespace {

TEST(Arithmetic, ExpAndLogAreAccurate) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 200'000; ++i) {
    const float x = std::uniform_real_distribution<float>(-87, 88)(random);
    ASSERT_NEAR(exact_exp(x) / std::exp(double{x}), 1, 2 * 0x1p-23) << x;
    const double y = std::exp(i % 2 == 0 ? x * 8.0 : x / 100.0);
    ASSERT_NEAR(exact_log(y), std::log(y), 1e-13 * std::abs(std::log(y))) << y;
  }
  EXPECT_EQ(exact_exp(0), 1);
  EXPECT_EQ(exact_log(1), 0);
  EXPECT_EQ(sigmoid(1e30F), 1);
  EXPECT_NEAR(sigmoid(-1e30F), 0, 1e-37);
}

TEST(Arithmetic, KeysSortAsFloatsDo) {
  const std::vector<float> values = {-3e38F, -1, -1e-45F, 0, 1e-45F, 0.5F, 3e38F};
  EXPECT_TRUE(std::ranges::is_sorted(values, {}, order_key));
  for (const float value : values) EXPECT_EQ(from_order_key(order_key(value)), value);
}

TEST(FixedPoint, KeepsFortyBitsAtAMillionRowsAndCannotOverflow) {
  for (const float largest : {1e-45F, 1e-20F, 0.999F, 1.0F, 3e38F}) {
    EXPECT_GE(to_fixed(largest * fixed_point_scale(largest, 1'000'000)), std::int64_t{1} << 40);
    for (const std::uint64_t rows : {1UL, 1023UL, 1024UL, 1UL << 40}) {
      const __int128 most = to_fixed(largest * fixed_point_scale(largest, rows));
      EXPECT_TRUE(most > 0 && most * rows < __int128{1} << 62) << largest << " " << rows;
    }
  }
  EXPECT_EQ(to_fixed(-2.5), -2);
  EXPECT_EQ(to_fixed_positive(1e-30), 1);
  EXPECT_EQ(to_fixed_positive(0), 0);
}

TEST(ExactSum, LosesNothingInAnyOrder) {
  std::mt19937_64 random(2);
  std::vector<double> values = {-0.375};
  for (int i = 0; i < 5000; ++i) {
    const double value =
        std::ldexp(static_cast<double>(random()), static_cast<int>(random() % 2000) - 1100);
    values.insert(values.end(), {value, -value});
  }
  std::ranges::shuffle(values, random);
  std::array<ExactSum, 2> parts;
  for (const double value : values) parts[random() % 2].add(value);
  EXPECT_EQ((parts[0] += parts[1]).value(), -0.375);
}

TEST(RandomKey, ChanceHasTheRightRate) {
  int hits = 0;
  for (std::uint64_t row = 0; row < 100'000; ++row) hits += RandomKey(7)[row].chance(0.3F) ? 1 : 0;
  EXPECT_NEAR(hits, 30'000, 500);
}

TEST(RadixSort, AgreesWithTheStandardSort) {
  std::mt19937 random(3);
  Buffer<std::uint32_t> scratch;
  for (const std::uint32_t mask : {0U, 0xFFU, 0xFFFF0000U, ~0U}) {
    for (const std::size_t size : {0U, 511U, 512U, 20'000U}) {
      std::vector<std::uint32_t> keys(size);
      for (std::uint32_t& key : keys) key = static_cast<std::uint32_t>(random()) & mask;
      std::vector<std::uint32_t> expected = keys;
      std::ranges::sort(expected);
      radix_sort(std::span(keys), scratch, std::identity{});
      ASSERT_EQ(keys, expected);
    }
  }
}

TEST(Serial, RefusesEveryTruncationAndAHugeCount) {
  const WorkerMessage sent = message::Join{"1.0", 2, 3, 4, {"host", {"127.0.0.1", 80}}};
  const Bytes bytes = encode(sent);
  EXPECT_EQ(std::get<message::Join>(decode<WorkerMessage>(bytes)).peer.address.text(),
            "127.0.0.1:80");
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(decode<WorkerMessage>(std::span(bytes).first(size)), Error);
  }
  EXPECT_THROW(decode<std::vector<std::string>>(encode(UINT64_MAX)), Error);
  EXPECT_THROW(decode<std::vector<double>>(encode(UINT64_MAX)), Error);
}

TEST(Text, EscapesWhatATerminalWouldActOn) {
  EXPECT_EQ(printable("a\x1b[2J\r\tz\xC2\x9B\xFF é\n"), "a\\x1b[2J\\x0d\tz\\xc2\\x9b\\xff é\n");
  EXPECT_EQ(count_of(1'234'567, "row"), "1,234,567 rows");
}

TEST(AtomicFile, ReplacesAFileOnlyOnCommit) {
  const TemporaryFolder folder;
  const std::string path = folder.write("model", "old");
  std::filesystem::create_symlink(path, folder.path("link"));
  AtomicFile(path).write("abandoned");
  AtomicFile file(folder.path("link"));
  file.write("new");
  EXPECT_EQ(read_file(path, 100), "old");
  file.commit();
  EXPECT_EQ(read_file(path, 100), "new");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
}

TEST(ThreadPool, PassesOnTheFirstTasksError) {
  ThreadPool pool(3);
  const auto body = [](std::size_t task, std::size_t /*thread*/) {
    if (task >= 40) fail("task {}", task);
  };
  EXPECT_EQ(message_of<Error>([&] { pool.run(100, body); }), "task 40");
}

TEST(ThreadPool, RoundsToNearestWhateverTheCallerSet) {
  ThreadPool pool(3);
  std::vector<int> modes(64);
  std::fesetround(FE_UPWARD);
  pool.run(modes.size(),
           [&](std::size_t i, std::size_t /*thread*/) { modes[i] = std::fegetround(); });
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(modes, std::vector<int>(64, FE_TONEAREST));
}

TEST(IndexSet, NumbersIndicesAsASortedListDoes) {
  std::mt19937 random(1);
  for (const std::uint32_t range : {1U, 50U, 70'000U, 1U << 27}) {
    std::set<std::uint32_t> chosen;
    for (int i = 0; i < 200; ++i) {
      const auto index = static_cast<std::uint32_t>(random() % range);
      chosen.insert({index, index / 2 * 2});
    }
    const IndexSet set({chosen.begin(), chosen.end()});
    std::uint32_t place = 0;
    for (const std::uint32_t index : chosen) {
      ASSERT_EQ(set.place_of(index), place++);
      ASSERT_EQ(set.place_of(index + 1), chosen.contains(index + 1) ? place : IndexSet::kAbsent);
    }
    EXPECT_EQ(set.place_of(UINT32_MAX), IndexSet::kAbsent);
  }
  EXPECT_EQ(IndexSet({}).place_of(0), IndexSet::kAbsent);
}

}  // namespace
}  // namespace treering
