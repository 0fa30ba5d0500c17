// What crosses the bus when rows stream from the host, and what happens if the host is full too.

#include <sys/resource.h>

#include "base/memory.h"
#include "device_support.h"
#include "gpu_simulator/control.h"

namespace treering {
namespace {

using gpu_simulator::counters;

constexpr std::size_t kRows = 1024;
constexpr std::uint32_t kDense = 32;
constexpr std::size_t kFewBytes = 4096;

// The first kDense columns take a byte, the next 8 take two, and the last 16 are sparse. The label
// depends on each kind.
Problem mixed_table() {
  std::size_t cell = 0;
  Problem problem = uniform_table(kRows, kDense + 24, [&](std::mt19937& random) {
    const std::size_t feature = cell++ % (kDense + 24);
    if (feature >= kDense + 8 && random() % 8 != 0) return kMissing;
    return static_cast<float>(random() % (feature - kDense < 8 ? 300 : 6));
  });
  for (std::size_t row = 0; row < kRows; ++row) {
    problem.labels[row] += problem.value(row, kDense - 1) / 3 + problem.value(row, kDense) / 150 +
                           (is_nan(problem.value(row, kDense + 8)) ? 0.0F : 3.0F);
  }
  problem.params = {.max_depth = 3, .max_bin = 512, .max_cached_hist_node = 1};
  problem.rounds = 1;
  return problem;
}

struct Worker {
  Worker(const Params& params, TrainingData data, std::size_t memory_bytes)
      : scope({.upload_bytes = 20'000, .memory_bytes = memory_bytes}),
        gpus({.wanted = true}),
        trainer(params, {}, std::move(data), placed_device(), pool) {}

  std::unique_ptr<DeviceFactory> placed_device() {
    gpus.place(alone);
    return gpus.device(pool);
  }

  std::size_t bytes_read_in_a_round() {
    const auto connection = gpus.connect(alone);
    const std::size_t before = counters().bytes_to_device;
    trainer.boost(alone);
    return counters().bytes_to_device - before;
  }

  TuningScope scope;
  Group alone;
  ThreadPool pool{1};
  gpu::WorkerGpus gpus;
  Trainer trainer;
};

// Lets this process map only so many more bytes, which `spare_memory` sees.
class AddressLimit {
 public:
  explicit AddressLimit(std::size_t bytes) {
    ::getrlimit(RLIMIT_AS, &before_);
    const std::size_t mapped = kernel_counter("/proc/self/status", "VmSize:").value() << 10;
    const rlimit limit{mapped + bytes, before_.rlim_max};
    ::setrlimit(RLIMIT_AS, &limit);
  }
  AddressLimit(const AddressLimit&) = delete;
  AddressLimit& operator=(const AddressLimit&) = delete;
  ~AddressLimit() { ::setrlimit(RLIMIT_AS, &before_); }

 private:
  rlimit before_{};
};

// Memory grows in small steps, until nothing streams.
TEST(StreamingCost, EachPartOfTheRowsStaysOnTheGpuOnceItFitsAndTheBytesAreTheSame) {
  const Problem problem = mixed_table();
  const Outcome expected = on_cpu(problem);
  const TrainingData data = problem.share({0, kRows}, true);
  Worker first(problem.params, data, 1000);
  const std::size_t before = counters().bytes_in_use;
  first.trainer.synchronise(first.alone);
  const std::size_t least = counters().bytes_in_use - before;

  std::vector<std::size_t> traffic = {first.bytes_read_in_a_round()};
  for (std::size_t memory = least * 4 / 3; traffic.back() > kFewBytes; memory += 12'000) {
    ASSERT_LT(memory, 2 * least);
    Worker worker(problem.params, data, memory);
    worker.trainer.synchronise(worker.alone);
    const std::size_t bytes = worker.bytes_read_in_a_round();
    ASSERT_TRUE(outcome_of(worker.trainer) == expected) << memory;
    EXPECT_EQ(worker.gpus.streaming_notice().empty(), bytes <= kFewBytes) << memory;
    if (bytes != traffic.back()) traffic.push_back(bytes);
  }
  EXPECT_GE(traffic.size(), 6U);
  EXPECT_TRUE(std::ranges::is_sorted(traffic, std::greater{})) << testing::PrintToString(traffic);
}

TEST(StreamingCost, PanelsGoToTheHostOnceAndComeBackOnceForEachLevelAtMost) {
  Problem problem = uniform_table(kRows, kDense, continuous);
  problem.params.max_bin = 16;
  TrainingData data = problem.share({0, kRows}, true);
  data.sets.resize(1);
  Worker worker(problem.params, data, 1000);
  const std::size_t before = counters().bytes_to_host;
  worker.trainer.synchronise(worker.alone);
  const std::size_t panels = kRows * kDense;
  EXPECT_NEAR(static_cast<double>(counters().bytes_to_host - before), panels, 2 * kFewBytes);
  const std::size_t bytes = worker.bytes_read_in_a_round();
  EXPECT_GT(bytes, panels);
  EXPECT_LT(bytes, problem.params.max_depth * (panels + kRows) + kFewBytes);
  EXPECT_EQ(worker.trainer.most_rows_on_device(), kRows);
}

// The validation set has 64 MiB of values.
TEST(StreamingCost, AHostWithoutRoomRefusesBeforeItPinsOrCopiesAnyRows) {
  const Problem problem = uniform_table(64, 256, continuous);
  TrainingData data = problem.share({0, 64}, true);
  const std::vector<float> values(std::size_t{16} << 20);
  data.sets[1] = {};
  data.sets[1].add({0, {values.size() / 256, values.data(), 256}});
  data.sets[1].labels = std::vector<float>(values.size() / 256);
  Params params = problem.params;
  params.max_bin = 2;
  Worker roomy(params, data, 1000);
  roomy.trainer.synchronise(roomy.alone);
  Worker worker(params, data, 1000);

  const AddressLimit limit(std::size_t{48} << 20);
  const std::size_t before = counters().bytes_pinned;
  EXPECT_TRUE(mentions(message_of<Error>([&] { worker.trainer.synchronise(worker.alone); }),
                       {"64.0 MiB of pinned memory is needed", "MiB can be spared", "next:"}));
  EXPECT_LT(counters().bytes_pinned - before, 4U << 20);
  EXPECT_TRUE(mentions(message_of<WorkerError>([&] { roomy.trainer.move_rows({}); }),
                       {"cannot move rows", "64.0 MiB"}));
}

}  // namespace
}  // namespace treering
