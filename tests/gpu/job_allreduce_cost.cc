// The public GpuGroup: its results under faults, and what it sends over the bus.

#include <cuda_runtime_api.h>

#include <barrier>
#include <deque>

#include "gpu_simulator/control.h"
#include "gpu_simulator/tests/device_array.h"
#include "treering/gpu_group.h"
#include "unit/support.h"

namespace treering {
namespace {

using gpu_simulator::counters;
using gpu_simulator::DeviceArray;

constexpr std::size_t kSmall = 3;  // such values ride along with a call's header on the host
constexpr std::size_t kLarge = 50'000;
constexpr std::uint64_t kLargeBytes = kLarge * sizeof(int);

struct Death : std::exception {};

// A worker that throws Death vanishes, and is started again.
void run_program(std::uint32_t workers, std::uint64_t log_limit,
                 const std::function<void(Communicator&)>& program) {
  with_tracker({.workers = workers}, [&](JobConfig config) {
    for (config.log_limit = log_limit;; ++config.attempt) {
      try {
        Communicator job(config);
        program(job);
        return job.finalize();
      } catch (const Death&) {
        continue;
      } catch (const Error& error) {
        return ADD_FAILURE() << error.what(), void();
      }
    }
  });
}

// A buffer on each of some GPUs, which is filled with `value` times one more than its number.
class Buffers {
 public:
  Buffers(const std::vector<int>& devices, std::size_t count, int value) : devices_(devices) {
    for (const int device : devices) {
      cudaSetDevice(device);
      pointers.push_back(arrays_.emplace_back(std::vector(count, value * (device + 1))).data());
    }
  }

  void expect_all(int value) const {
    for (std::size_t i = 0; i < devices_.size(); ++i) {
      cudaSetDevice(devices_[i]);
      const std::vector<int> values = arrays_[i].read();
      EXPECT_TRUE(values == std::vector(values.size(), value)) << values[0] << " for " << value;
    }
  }

  std::vector<void*> pointers;

 private:
  std::vector<int> devices_;
  std::deque<DeviceArray<int>> arrays_;
};

std::vector<GpuStream> default_streams(const std::vector<int>& devices) {
  std::vector<GpuStream> streams(devices.size());
  for (std::size_t i = 0; i < devices.size(); ++i) streams[i].device = devices[i];
  return streams;
}

// For each of `calls` calls of two workers, the bytes that crossed the bus in it.
std::vector<std::uint64_t> bytes_over_bus(std::uint64_t log_limit, int calls) {
  std::vector<std::uint64_t> marks;
  std::barrier both(2, [&]() noexcept {
    marks.push_back(counters().bytes_to_device + counters().bytes_to_host);
  });
  run_program(2, log_limit, [&](Communicator& job) {
    const std::vector devices = {static_cast<int>(job.rank())};
    GpuGroup gpus(job, default_streams(devices));
    const Buffers buffers(devices, kLarge, 1);
    both.arrive_and_wait();
    for (int call = 0; call < calls; ++call) {
      gpus.allreduce(buffers.pointers, kLarge, sum_of<int>());
      both.arrive_and_wait();
    }
    EXPECT_TRUE(gpus.used_nccl());
    buffers.expect_all(3 << (calls - 1));
  });
  for (std::size_t i = 0; i + 1 < marks.size(); ++i) marks[i] = marks[i + 1] - marks[i];
  marks.pop_back();
  return marks;
}

TEST(PublicGpuGroup, NothingCrossesTheBusUntilTheLogOutgrowsItsShareOfTheGpu) {
  const std::uint64_t collectives = counters().collectives;
  EXPECT_EQ(bytes_over_bus(0, 2), (std::vector<std::uint64_t>{0, 0}));
  EXPECT_EQ(counters().collectives - collectives, 2U * (1 + 2)) << "one set-up, with its trial";
  EXPECT_EQ(bytes_over_bus(8 * kLargeBytes, 3),
            (std::vector<std::uint64_t>{0, 0, 2 * kLargeBytes}));
}

TEST(PublicGpuGroup, ACheckpointFreesTheLogsMemory) {
  std::vector<std::uint64_t> in_use;
  std::barrier both(2, [&]() noexcept { in_use.push_back(counters().bytes_in_use); });
  run_program(2, 1U << 30, [&](Communicator& job) {
    const std::vector devices = {static_cast<int>(job.rank())};
    GpuGroup gpus(job, default_streams(devices));
    const Buffers buffers(devices, kLarge, 1);
    job.load_checkpoint(nullptr);
    gpus.allreduce(buffers.pointers, kLarge, max_of<int>());
    both.arrive_and_wait();
    job.checkpoint(nullptr);
    both.arrive_and_wait();
  });
  EXPECT_EQ(in_use.at(0) - in_use.at(1), 2 * kLargeBytes);
}

// The log then has entries on the GPU and on the host.
TEST(PublicGpuGroup, AReplacementIsHandedTheResultsAndNcclIsSetUpAgain) {
  for (const std::size_t victim : {0U, 1U}) {
    run_program(2, 8 * kLargeBytes, [&](Communicator& job) {
      const std::vector devices = job.rank() == 0 ? std::vector{0} : std::vector{1, 2};
      GpuGroup gpus(job, default_streams(devices));
      for (int call = 1; call <= 4; ++call) {
        if (call == 4 && job.rank() == victim && job.attempt() == 0) throw Death();
        const bool replayed = call < 4 && job.attempt() > 0;
        const Buffers buffers(devices, kLarge, replayed ? 0 : call);
        cudaSetDevice(3);
        gpus.allreduce(buffers.pointers, kLarge, sum_of<int>());
        int current = 0;
        cudaGetDevice(&current);
        EXPECT_EQ(current, 3);
        EXPECT_EQ(gpus.used_nccl(), !replayed);
        buffers.expect_all(6 * call);
      }
    });
  }
}

TEST(PublicGpuGroup, MatchesAnAllreduceOnTheHostOfAnyRank) {
  run_program(3, 1U << 30, [](Communicator& job) {
    const std::vector devices = {static_cast<int>(job.rank())};
    GpuGroup gpus(job, default_streams(devices));
    for (const std::size_t count : {kSmall, kLarge}) {
      for (unsigned on_host = 0; on_host < 8; ++on_host) {  // a bit for each rank
        if ((on_host >> job.rank() & 1) != 0) {
          std::vector values(count, devices[0] + 1);
          job.allreduce(values, sum_of<int>());
          EXPECT_TRUE(values == std::vector(count, 6));
          continue;
        }
        const Buffers buffers(devices, count, 1);
        gpus.allreduce(buffers.pointers, count, sum_of<int>());
        EXPECT_EQ(gpus.used_nccl(), on_host == 0);
        buffers.expect_all(6);
      }
    }
  });
}

TEST(PublicGpuGroup, GroupsMayPairUpDifferentlyInEachCall) {
  run_program(2, 1U << 30, [](Communicator& job) {
    GpuGroup first(job, {{static_cast<int>(job.rank())}});
    GpuGroup other(job, {{2}});
    for (int call = 0; call < 3; ++call) {
      const bool switches = job.rank() == 1 && call == 1;
      const Buffers buffers({switches ? 2 : static_cast<int>(job.rank())}, kSmall, 1);
      (switches ? other : first).allreduce(buffers.pointers, kSmall, sum_of<int>());
      buffers.expect_all(call == 1 ? 4 : 3);
    }
  });
}

TEST(PublicGpuGroup, CombinesOneWorkersGpusAlsoWithAReducerThatNcclLacks) {
  Communicator job(Alone{});
  GpuGroup gpus(job, default_streams({0, 1, 3}));
  const Buffers buffers({0, 1, 3}, kSmall, 1);
  gpus.allreduce(buffers.pointers, kSmall, bit_or_of<int>());
  EXPECT_FALSE(gpus.used_nccl());
  buffers.expect_all(7);
  gpus.allreduce(buffers.pointers, kSmall, sum_of<int>());
  EXPECT_TRUE(gpus.used_nccl());
  buffers.expect_all(21);
}

TEST(PublicGpuGroup, RefusesWhatIsNotThere) {
  const auto refusal = [](const std::vector<GpuStream>& streams, void* buffer) {
    return message_of<Error>([&] {
      Communicator job(Alone{});
      GpuGroup(job, streams).allreduce(buffer, 1, sum_of<int>());
    });
  };
  int on_host = 0;
  const Buffers on_first({0}, 1, 1);
  EXPECT_TRUE(mentions(refusal({}, nullptr), {"at least one stream"}));
  EXPECT_TRUE(mentions(refusal({{99}}, nullptr), {"there is no cuda:99"}));
  EXPECT_TRUE(mentions(refusal({{0}, {1}}, nullptr), {"1 buffers for 2 GPUs"}));
  EXPECT_TRUE(mentions(refusal({{0}}, &on_host), {"not in the memory of cuda:0"}));
  EXPECT_TRUE(mentions(refusal({{1}}, on_first.pointers[0]), {"not in the memory of cuda:1"}));
}

TEST(PublicGpuGroup, CallsThatDifferEndTheJobBeforeNcclSeesThem) {
  with_tracker({.workers = 2}, [](const JobConfig& config) {
    Communicator job(config);
    const int device = static_cast<int>(job.rank());
    const Buffers buffers({device}, 2, 1);
    const std::string message = message_of<Error>([&] {
      GpuGroup(job, {{device}}).allreduce(buffers.pointers, 1 + job.rank(), sum_of<int>());
    });
    EXPECT_TRUE(mentions(message, {"different collective calls", "2 int32 values"}));
  });
}

}  // namespace
}  // namespace treering
