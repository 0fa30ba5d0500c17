// The cuts that GPUs find against the host's, and the host's against a slow and obvious method.

#include <map>

#include "base/fixed_point.h"
#include "cpu/cpu_device.h"
#include "sorter_support.h"

namespace treering::sorting {
namespace {

using enum Storage;

struct Job {
  std::vector<std::int32_t> gpus = {1};  // by rank
  std::vector<Storage> storages = {kDense};
  gpu::Tuning tuning;
  std::uint32_t max_bin = 16;
};

// Of three or more workers, the second has no rows.
BinLayout layout_of(const Cells& cells, const Job& job) {
  const std::size_t workers = job.gpus.size();
  std::vector<BinLayout> layouts(workers);
  const TuningScope scope(job.tuning);
  const auto work = [&](Group& group) {
    const auto edge = [&](std::size_t rank) {
      return cells.rows * (workers > 2 && rank == 1 ? 2 : rank) / workers;
    };
    ThreadPool pool(2);
    const std::int32_t count = job.gpus[group.rank()];
    gpu::WorkerGpus gpus({.wanted = true, .count = count});
    gpus.place(group);
    if (gpus.count() != static_cast<std::size_t>(count)) throw Error(gpus.warning());
    const TrainingData data = cells.share({edge(group.rank()), edge(group.rank() + 1)},
                                          count > 0 ? job.storages : std::vector{kDense});
    const auto factory = count > 0 ? gpus.device(pool) : cpu_device(pool, choose_kernels());
    layouts[group.rank()] = find_layout(group, *factory, data, job.max_bin, pool);
  };
  if (Group alone; workers == 1) {
    work(alone);
  } else {
    run_job(workers, work);
  }
  for (const BinLayout& layout : layouts) EXPECT_TRUE(encode(layout) == encode(layouts[0]));
  return layouts[0];
}

bool finds_the_hosts_layout(const Cells& cells, const Job& job) {
  return encode(layout_of(cells, job)) ==
         encode(layout_of(cells, {.gpus = {0}, .max_bin = job.max_bin}));
}

constexpr std::uint32_t kKinds = 11;
constexpr std::uint32_t kCodes = 4;  // the feature that has categories without names

float awkward_value(std::uint32_t feature, std::mt19937& random) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  const float x = std::normal_distribution<float>()(random);
  const std::array<float, kKinds> kinds = {
      x,
      std::round(x),  // both zeros
      random() % 2 == 0 ? 0 : std::exp(9 * x),
      random() % 10 == 0 ? x : kMissing,
      random() % 5 == 0 ? kMissing : static_cast<float>(random() % 40),
      kMissing,
      7,
      1000 + x / 1000,
      std::array{kLargest, -kLargest, 1e-44F, -1e-44F, -0.0F, x}[random() % 6],
      random() % 9 == 0 ? -kMissing : x,
      static_cast<float>(random() % 17)};
  return kinds.at(feature % kKinds);
}

// Tables with odd seeds have weights, of which many are 0.
Cells awkward_cells(std::size_t rows, std::uint32_t seed, std::uint32_t features = kKinds) {
  Cells cells = make_cells(rows, features, seed, awkward_value);
  cells.schema.info.resize(features);
  cells.schema.info[kCodes].categorical = true;
  std::mt19937 random(seed);
  for (std::size_t row = 0; seed % 2 == 1 && row < rows; ++row)
    cells.weights.push_back(row == 0 ? 1
                                     : std::array{0.0F, 1e-30F, 0.3F, 1.0F, 9.0F}[random() % 5]);
  return cells;
}

// The values of one bucket, and their weights.
using Values = std::map<std::uint32_t, std::int64_t>;

std::int64_t weight_of(const Values& values) {
  std::int64_t weight = 0;
  for (const auto& [key, own] : values) weight += own;
  return weight;
}

std::vector<Values> naive_buckets(const Values& all, std::size_t max_bin) {
  const std::int64_t limit = weight_of(all) / static_cast<std::int64_t>(4 * max_bin);
  for (std::vector buckets = {all};;) {
    std::vector<Values> finer;
    for (const Values& bucket : buckets) {
      const bool cut = buckets.size() <= max_bin || weight_of(bucket) > limit;
      const std::uint32_t lowest = bucket.begin()->first;
      const std::uint32_t step = (bucket.rbegin()->first - lowest) / 8 + 1;
      std::map<std::uint32_t, Values> parts;
      for (const auto& value : bucket) parts[cut ? (value.first - lowest) / step : 0].insert(value);
      for (const auto& [index, part] : parts) finer.push_back(part);
    }
    if (finer.size() == buckets.size()) return buckets;
    buckets = std::move(finer);
  }
}

// All cuts but the last.
std::vector<float> naive_cuts(const Values& all, std::size_t max_bin, bool has_missing) {
  std::vector<Values> buckets = naive_buckets(all, max_bin);
  const bool make_room = has_missing && max_bin == 256 && buckets.size() > max_bin;
  const auto bins = static_cast<std::int64_t>(make_room ? 255 : max_bin);
  const std::int64_t total = weight_of(all);
  const auto heavy = [&](const Values& bucket) { return weight_of(bucket) > total / bins; };
  std::int64_t light_bins = bins - std::ranges::count_if(buckets, heavy);
  std::int64_t light_weight = 0;
  for (const Values& bucket : buckets) light_weight += heavy(bucket) ? 0 : weight_of(bucket);
  std::vector<float> cuts;
  std::int64_t open = 0;
  for (std::size_t i = 1; i < buckets.size(); ++i) {
    if (std::ssize(buckets) > bins && !heavy(buckets[i - 1])) {
      open += weight_of(buckets[i - 1]);
      const bool full =
          heavy(buckets[i]) || open + weight_of(buckets[i]) / 2 > light_weight / light_bins;
      if (light_bins == 1 || !full) continue;
      --light_bins;
    }
    light_weight -= std::exchange(open, 0);
    cuts.push_back(from_order_key(buckets[i].begin()->first));
  }
  return cuts;
}

TEST(HostSorter, FindsTheCutsOfTheObviousMethod) {
  std::size_t compared = 0;
  for (std::uint32_t seed = 0; seed < 30; ++seed) {
    const Cells cells = awkward_cells(5 + seed * 70, seed);
    const std::uint32_t max_bin = std::array{2U, 5U, 16U, 64U, 256U}[seed % 5];
    const BinLayout layout = layout_of(cells, {.gpus = {0}, .max_bin = max_bin});
    const double scale =
        fixed_point_scale(cells.weights.empty() ? 1 : std::ranges::max(cells.weights), cells.rows);
    for (const Column& column : layout.columns) {
      if (column.categorical) continue;
      Values all;
      bool has_missing = false;
      for (std::size_t row = 0; row < cells.rows; ++row) {
        const float value = cells.values[row * kKinds + column.feature];
        const float weight = cells.weights.empty() ? 1 : cells.weights[row];
        if (weight == 0) continue;
        has_missing = has_missing || is_nan(value);
        if (!is_nan(value)) all[order_key(value + 0.0F)] += to_fixed_positive(weight * scale);
      }
      const auto cuts = layout.cuts_of(column);
      ASSERT_EQ(std::vector(cuts.begin(), cuts.end() - 1), naive_cuts(all, max_bin, has_missing))
          << "seed " << seed << ", feature " << column.feature;
      compared += cuts.size();
    }
  }
  EXPECT_GT(compared, 5000U);
}

TEST(GpuSorter, FindsTheHostsCutsHoweverTheRowsAreStored) {
  const std::vector<std::vector<Storage>> storages = {{kDense},
                                                      {kSparse},
                                                      {kByColumn, kDense},
                                                      {kOnFirstGpu},
                                                      {kDense, kSparse, kByColumn},
                                                      {kOnLastGpu, kDense, kOnFirstGpu, kDense},
                                                      {kOnFirstGpu, kOnFirstGpu}};
  for (std::uint32_t seed = 0; seed < 14 * effort(); ++seed) {
    const Job job{.storages = storages[seed % storages.size()],
                  .tuning = {.upload_bytes = 1U << (6 + seed % 15)},
                  .max_bin = std::array{2U, 16U, 256U}[seed % 3]};
    ASSERT_TRUE(finds_the_hosts_layout(awkward_cells(1 + seed * 61, seed), job)) << "seed " << seed;
  }
}

// With a limit of 2000, long and short columns take turns.
TEST(GpuSorter, FindsThemWhetherColumnsAreSortedAloneOrTogether) {
  for (std::uint32_t seed = 0; seed < 2; ++seed) {
    const Cells cells = awkward_cells(7000 * std::size_t{effort()} * effort(), seed);
    for (const std::size_t values : {std::size_t{2000}, gpu::Tuning{}.long_column}) {
      EXPECT_TRUE(finds_the_hosts_layout(cells, {.tuning = {.long_column = values}}))
          << "seed " << seed << ", " << values;
    }
  }
}

TEST(GpuSorter, FindsThemWhenNeitherRowsNorColumnsFitAtOnce) {
  for (std::uint32_t seed = 0; seed < 4; ++seed) {
    const Job job{.storages = {kDense, seed < 2 ? kOnFirstGpu : kSparse},
                  .tuning = {.upload_bytes = 5000, .memory_bytes = 20'000}};
    EXPECT_TRUE(finds_the_hosts_layout(awkward_cells(600, seed), job)) << "seed " << seed;
  }
}

// A block counts 256 features, and a batch of buckets ends after 2^20 values here.
TEST(GpuSorter, FindsThemForWideTables) {
  EXPECT_TRUE(finds_the_hosts_layout(awkward_cells(20, 0, 300), {}));
  const Cells cells = make_cells(1030, 1030, 0, [](std::uint32_t feature, std::mt19937& random) {
    return static_cast<float>(random() % (feature % 100 == 27 || effort() > 1 ? 5000 : 3));
  });
  EXPECT_TRUE(finds_the_hosts_layout(cells, {.tuning = {.long_column = 1}, .max_bin = 256}));
}

// With so many features, only those in use are counted.
TEST(GpuSorter, FindsThemAmongFeaturesThatAreMostlyAbsent) {
  const Cells cells = make_cells(5, 70'000, 0, [](std::uint32_t feature, std::mt19937& random) {
    return feature % 3000 == 999 && random() % 4 > 0 ? static_cast<float>(random()) : kMissing;
  });
  ASSERT_GT(layout_of(cells, {.gpus = {0}}).columns.size(), 15U);
  EXPECT_TRUE(finds_the_hosts_layout(cells, {.storages = {kSparse}}));
  EXPECT_TRUE(finds_the_hosts_layout(cells, {.storages = {kOnFirstGpu}}));
}

TEST(GpuSorter, FindsNoColumnsWhereNoValueIsPresent) {
  const Cells cells = make_cells(9, 3, 0, [](std::uint32_t, std::mt19937&) { return kMissing; });
  for (const Storage storage : {kDense, kSparse})
    EXPECT_TRUE(layout_of(cells, {.storages = {storage}}).columns.empty());
}

// The tight memory makes GPUs ask for smaller batches than CPU workers do.
TEST(GpuSorter, FindsThemWithSeveralGpusAndAmongCpuWorkers) {
  const std::vector<std::vector<std::int32_t>> layouts = {{3}, {1, 0}, {0, 2, 1}};
  for (std::uint32_t seed = 0; seed < 9; ++seed) {
    const Job job{.gpus = layouts[seed % 3],
                  .storages = {std::array{kDense, kOnFirstGpu, kSparse}[seed / 3]},
                  .tuning = {.memory_bytes = seed % 4 == 1 ? 30'000 : SIZE_MAX}};
    ASSERT_TRUE(finds_the_hosts_layout(awkward_cells(seed % 6 == 0 ? 2 : 400, seed), job))
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace treering::sorting
