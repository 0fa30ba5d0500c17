// GPUs that stream rows from the host must give the bytes of the CPU.

#include "device_support.h"
#include "sorter_support.h"

namespace treering {
namespace {

constexpr gpu::Tuning kNoRoom{.upload_bytes = 5000, .memory_bytes = 1000};

// Takes all of the first GPU's memory but `left` bytes, as another program would.
class HeldMemory {
 public:
  explicit HeldMemory(std::size_t left) {
    constexpr std::size_t kLargestBlock = std::size_t{256} << 20;
    for (std::size_t free = 0; (free = gpu::available_memory(stream_)) > left;)
      gpu::Scratch<std::byte>(memory_).reserve(std::min(free - left, kLargestBlock));
    stream_.synchronise();
  }

 private:
  gpu::OwnedStream stream_{0};
  gpu::DeviceMemory memory_{stream_};
};

TEST(GpuStreaming, ChangesNoByteForRandomTablesAndParameters) {
  for (std::uint32_t seed = 0; seed < 16 * effort(); ++seed) {
    const std::size_t rows = seed == 0 ? 1 : 30 + seed % 100 * 40;
    Problem problem =
        with_all_metrics(seed % 2 == 0 ? Problem(seed, rows) : Problem::varied(seed, rows));
    problem.rounds = 2;
    if (seed % 3 == 0) problem.params.max_bin = 1000;
    const Outcome outcome = train(problem, {.tuning = kNoRoom, .dense = seed % 4 < 2});
    ASSERT_TRUE(outcome == on_cpu(problem)) << "seed " << seed;
    ASSERT_FALSE(outcome.streaming.empty()) << "seed " << seed;
  }
}

// On hardware this has 4 million rows. There the sizes leave room for everything, for the bins but
// not the validation set, for some of the bins, and at last for too little.
TEST(GpuStreaming, ChangesNoByteWhileMostOfTheGpuIsTaken) {
  constexpr std::size_t kBytesForAnyRows = 480'000;
  const std::size_t scale = std::size_t{effort()} * effort();
  Problem problem = uniform_table(1000 * scale * scale, 48, continuous);
  problem.params.max_bin = 16;
  const Outcome expected = on_cpu(problem);
  for (const std::size_t row_bytes : {1000U, 200U, 85U}) {
    const HeldMemory held(kBytesForAnyRows + row_bytes * problem.rows());
    const Outcome outcome =
        train(problem, {.tuning = {.upload_bytes = 4 * problem.rows()}, .dense = true});
    EXPECT_TRUE(outcome == expected) << row_bytes;
    EXPECT_EQ(outcome.streaming.empty(), row_bytes == 1000) << outcome.streaming;
  }

  const HeldMemory held(24 * problem.rows());
  Group alone;
  ThreadPool pool(2);
  gpu::WorkerGpus gpus({.wanted = true});
  gpus.place(alone);
  Trainer trainer(problem.params, {}, problem.share({0, problem.rows()}, true), gpus.device(pool),
                  pool);
  EXPECT_TRUE(mentions(message_of<Error>([&] { trainer.synchronise(alone); }),
                       {"too little memory", "MiB is needed", "next:"}));
}

TEST(GpuStreaming, TakesValidationSetsFromAnyStorage) {
  using enum sorting::Storage;
  const sorting::Cells cells = sorting::make_cells(
      300, 5, 1,
      [](std::uint32_t /*feature*/, std::mt19937& random) { return continuous(random); });
  const TuningScope scope(kNoRoom);
  const auto outcome_on = [&](std::int32_t count) {
    TrainingData data = cells.share({0, cells.rows}, {kOnFirstGpu, kOnLastGpu});
    for (const auto& storages : {std::vector{kOnLastGpu}, {kOnFirstGpu, kByColumn}, {kSparse}})
      data.sets.push_back(cells.share({0, cells.rows}, storages).sets[0]);
    for (Dataset& set : data.sets)
      set.labels = std::vector(cells.values.data(), cells.values.data() + cells.rows);
    Group alone;
    ThreadPool pool(2);
    gpu::WorkerGpus gpus({.wanted = true, .count = count});
    gpus.place(alone);
    Trainer trainer({.max_depth = 3}, {}, std::move(data),
                    count > 0 ? gpus.device(pool) : cpu_device(pool, choose_kernels()), pool);
    trainer.synchronise(alone);
    const auto connection = gpus.connect(alone);
    trainer.boost(alone);
    EXPECT_EQ(gpus.streaming_notice().empty(), count == 0);
    return outcome_of(trainer);
  };
  EXPECT_TRUE(outcome_on(1) == outcome_on(0));
}

using StreamingLayouts = OverEachTransport;
INSTANTIATE_TEST_SUITE_P(Gpu, StreamingLayouts, each_transport(), transport_name);

TEST_P(StreamingLayouts, GiveTheBytesOfTheCpu) {
  std::uint32_t seed = 3000;
  for (const auto& gpus : {std::vector{1, 1, 1, 1}, {1, 3}}) {
    Problem problem = with_all_metrics(Problem(seed++, 500 * std::size_t{effort()}));
    problem.rounds = 2;
    problem.params.max_depth = 3;
    const Outcome outcome = train(problem, {gpus, kNoRoom, nccl() ? "nccl" : "tcp"});
    EXPECT_TRUE(outcome == on_cpu(problem)) << gpus.size();
    EXPECT_FALSE(outcome.streaming.empty());
  }
}

}  // namespace
}  // namespace treering
