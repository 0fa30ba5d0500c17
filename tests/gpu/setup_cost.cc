// What finding the cuts and making a device ask of a GPU and the bus, as the simulator counts it.

#include <atomic>

#include "gpu/cuda/pinned.h"
#include "gpu_simulator/control.h"
#include "learn/trainer.h"
#include "sorter_support.h"

namespace treering::sorting {
namespace {

using enum Storage;
using gpu_simulator::Counters;

constexpr std::uint32_t kFeatures = 16;
constexpr std::uint32_t kMaxBin = 16;
// Lists of features, columns and cuts, and two counts for each step of the refinement.
constexpr std::uint64_t kFewBytes = 4096;

Cells continuous_cells(std::size_t rows, std::uint32_t features = kFeatures) {
  return make_cells(rows, features, 1, [](std::uint32_t /*feature*/, std::mt19937& random) {
    return std::normal_distribution<float>()(random);
  });
}

std::uint64_t bytes_of(const Cells& cells) { return cells.values.size() * sizeof(float); }

template <class Work>
Counters cost_of(Work work) {
  const Counters before = gpu_simulator::counters();
  work();
  Counters cost = gpu_simulator::counters();
  for (const auto counter :
       {&Counters::launches, &Counters::synchronisations, &Counters::bytes_to_device,
        &Counters::bytes_to_host, &Counters::bytes_between_devices, &Counters::bytes_in_use}) {
    cost.*counter -= before.*counter;
  }
  return cost;
}

struct Worker {
  Worker() : gpus({.wanted = true}) { gpus.place(alone); }

  Counters cost_of_cuts(const TrainingData& data) {
    return cost_of([&] { find_layout(alone, *gpus.device(pool), data, kMaxBin, pool); });
  }

  // Of all that comes before the first round. `bytes_in_use` is what the device then holds.
  Counters cost_of_set_up(TrainingData data) {
    data.sets[0].labels = std::vector<float>(data.sets[0].rows(), 1);
    Trainer trainer({.max_depth = 2, .max_bin = kMaxBin}, {}, std::move(data), gpus.device(pool),
                    pool);
    return cost_of([&] { trainer.synchronise(alone); });
  }

  Group alone;
  ThreadPool pool{1};
  gpu::WorkerGpus gpus;
};

// Host rows that count how many of their values are read.
class CountedRows final : public RowReader {
 public:
  explicit CountedRows(const Rows& rows) : rows_(rows) {}

  bool sparse() const override { return false; }
  Window read(Range rows, Range /*features*/, Tile& /*tile*/) const override {
    values_read += rows.size() * rows_.width;
    return {rows_.slice(rows.begin, rows.end)};
  }

  mutable std::atomic<std::size_t> values_read = 0;

 private:
  Rows rows_;
};

// The host reads each value once, to upload it, and gets none back. So it cannot have sorted any.
TEST(SetUpCost, NoFeatureValueIsSortedOnTheHost) {
  const Cells cells = continuous_cells(4000);
  const auto reader =
      std::make_shared<CountedRows>(Rows{cells.rows, cells.values.data(), kFeatures});
  TrainingData data{cells.schema, std::vector<Dataset>(1)};
  data.sets[0].add({.rows = {.count = cells.rows, .width = kFeatures}, .reader = reader});
  const Counters cost = Worker().cost_of_set_up(data);
  EXPECT_EQ(reader->values_read, cells.values.size());
  EXPECT_GT(cost.bytes_to_device, bytes_of(cells));
  EXPECT_LT(cost.bytes_to_device, bytes_of(cells) + cells.rows * sizeof(float) + 4 * kFewBytes);
  EXPECT_LT(cost.bytes_to_host, kFewBytes);
}

TEST(SetUpCost, RowsOnTheGpuAreReadInPlace) {
  const Cells cells = continuous_cells(4000);
  const Counters cost = Worker().cost_of_cuts(cells.share({0, cells.rows}, {kOnFirstGpu}));
  EXPECT_LT(cost.bytes_to_device + cost.bytes_to_host, kFewBytes);
  EXPECT_EQ(cost.bytes_between_devices, 0U);
}

TEST(SetUpCost, RowsOnAnotherGpuAreCopiedOnceAndNotThroughTheHost) {
  const Cells cells = continuous_cells(2000);
  const Counters cost = Worker().cost_of_cuts(cells.share({0, cells.rows}, {kOnLastGpu}));
  EXPECT_LT(cost.bytes_to_device + cost.bytes_to_host, kFewBytes);
  EXPECT_EQ(cost.bytes_between_devices, bytes_of(cells));
}

TEST(SetUpCost, SparseRowsGoUpOnce) {
  const Cells cells = continuous_cells(2000);
  const Counters cost = Worker().cost_of_cuts(cells.share({0, cells.rows}, {kSparse}));
  EXPECT_LT(cost.bytes_to_device, 2 * bytes_of(cells) + cells.rows * 8 + kFewBytes);
  EXPECT_LT(cost.bytes_to_host, kFewBytes);
}

// A quarter of the memory holds four columns. One pass counts, and four gather.
TEST(SetUpCost, RowsThatDoNotFitGoUpOnceForEachGroupOfColumns) {
  const Cells cells = continuous_cells(1000);
  const TuningScope scope({.upload_bytes = 10'000, .memory_bytes = bytes_of(cells)});
  const Counters cost = Worker().cost_of_cuts(cells.share({0, cells.rows}, {kDense}));
  EXPECT_EQ(cost.bytes_to_device / bytes_of(cells), 5U);
}

TEST(SetUpCost, LaunchesAndWaitsDoNotGrowWithShortColumns) {
  constexpr std::uint64_t kMostSteps = 12;
  for (const std::uint32_t features : {3U, 300U}) {
    const Cells cells = continuous_cells(300, features);
    const Counters cost = Worker().cost_of_cuts(cells.share({0, cells.rows}, {kOnFirstGpu}));
    EXPECT_LE(cost.launches, 20 + 8 * kMostSteps) << features;
    EXPECT_LE(cost.synchronisations, 4 + kMostSteps) << features;
  }
}

TEST(SetUpCost, GatheringColumnsReadsAndWritesWholeSectors) {
  const Cells cells = continuous_cells(2048, 28);
  gpu_simulator::count_kernels(true);
  Worker().cost_of_cuts(cells.share({0, cells.rows}, {kOnFirstGpu}));
  const auto counts = gpu_simulator::kernel_counts("gather_dense_columns");
  gpu_simulator::count_kernels(false);
  EXPECT_EQ(counts.launches, 1U);
  EXPECT_LT(counts.loads.sectors * gpu_simulator::kSectorBytes, bytes_of(cells) * 5 / 4);
  EXPECT_EQ(counts.stores.sectors * gpu_simulator::kSectorBytes, bytes_of(cells));
  EXPECT_EQ(counts.global_atomics.operations, cells.values.size() / 128);
}

// With one column in ten that varies, the bins are far smaller than the raw values.
TEST(SetUpCost, TheRawValuesAreFreedBeforeTheFirstRound) {
  const auto held_for = [](std::size_t rows) {
    const Cells cells = make_cells(rows, 100, 1, [](std::uint32_t feature, std::mt19937& random) {
      return static_cast<float>(feature % 10 == 0 ? random() % 4 : 0);
    });
    return Worker().cost_of_set_up(cells.share({0, rows}, {kDense})).bytes_in_use;
  };
  EXPECT_LT(held_for(1200) - held_for(200), std::size_t{1000} * 100 * sizeof(float) / 2);
}

TEST(SetUpCost, ASmallTablePinsLittleAndASecondTrainingNothing) {
  const Cells cells = continuous_cells(1000);
  const auto bytes_pinned = [&] {
    const std::size_t before = gpu_simulator::counters().bytes_pinned;
    Worker().cost_of_set_up(cells.share({0, cells.rows}, {kDense}));
    return gpu_simulator::counters().bytes_pinned - before;
  };
  EXPECT_LT(bytes_pinned(), 4U << 20);
  EXPECT_EQ(bytes_pinned(), 0U);
}

TEST(SetUpCost, OnlySoMuchPinnedMemoryIsKept) {
  constexpr std::size_t kBlock = gpu::Pinned::kCachedBytes / 4;
  const gpu::OwnedStream stream(0);
  const auto bytes_pinned = [&] {
    const std::size_t before = gpu_simulator::counters().bytes_pinned;
    std::deque<gpu::Pinned> blocks;
    for (int i = 0; i < 5; ++i) blocks.emplace_back(stream).reserve(kBlock);
    return gpu_simulator::counters().bytes_pinned - before;
  };
  bytes_pinned();
  EXPECT_EQ(bytes_pinned(), kBlock);
}

TEST(SetUpCost, ThePoolKeepsAThirtySecondOfTheGpuAtMost) {
  const gpu::OwnedStream stream(1);
  std::size_t free = 0;
  std::size_t total = 0;
  cudaMemGetInfo(&free, &total);
  {
    gpu::DeviceMemory memory(stream);
    for (int i = 0; i < 3; ++i) gpu::Scratch<std::byte>(memory).reserve(total / 64);
  }
  stream.synchronise();
  cudaMemGetInfo(&free, &total);
  EXPECT_EQ(total - free, total / 32);
  EXPECT_EQ(gpu::available_memory(stream), total);
}

// The GPU that opens early must be the one that `place` then chooses.
TEST(SetUpCost, OpeningEarlyOpensOnlyTheWorkersOwnGpu) {
  const Cells cells = continuous_cells(100);
  gpu::WorkerGpus gpus({.wanted = true, .first = 2});
  gpus.open_early();
  Group alone;
  ThreadPool pool(1);
  const std::uint64_t before = gpu_simulator::counters().open_devices;
  gpus.place(alone);
  find_layout(alone, *gpus.device(pool), cells.share({0, cells.rows}, {kDense}), kMaxBin, pool);
  EXPECT_EQ(gpu_simulator::counters().open_devices, before | 1U << 2);
}

}  // namespace
}  // namespace treering::sorting
