// Bugs planted in the host's use of memory and streams. Where it can, a test runs the mended form
// too.

#include <unistd.h>

#include <algorithm>

#include "gpu_simulator/tests/support.h"

namespace gpu_simulator {
namespace {

using HostBugs = Simulated;

void copy_int(int* to, const int* from, cudaStream_t stream) {
  check(cudaMemcpyAsync(to, from, sizeof(int), cudaMemcpyDefault, stream));
}

TEST_F(HostBugs, TouchingDeviceMemory) {
  const DeviceArray<int> values(1);
  volatile int* const pointer = values.data();
  EXPECT_DEATH(*pointer = 1, "the host touched device memory");
  EXPECT_DEATH(std::exit(*pointer), "the host touched device memory");
}

TEST_F(HostBugs, UsingCudaOnBothSidesOfAFork) {
  check(cudaSetDevice(0));
  EXPECT_EXIT(::_exit(cudaSetDevice(0)), testing::ExitedWithCode(cudaErrorInitializationError),
              "before this process was forked");
}

TEST_F(HostBugs, MemoryThatWasNeverCleared) {
  for (const std::size_t size : {100U, 1'000'000U}) {
    const auto fresh = [&](const char* seed) {
      restart_with("TREERING_SIMULATED_SEED", seed);
      return DeviceArray<std::int64_t>(size).read();
    };
    EXPECT_EQ(std::ranges::count(fresh("1"), 0), 0);
    EXPECT_TRUE(fresh("1") == fresh("1"));
    EXPECT_FALSE(fresh("1") == fresh("2"));
  }
}

TEST_F(HostBugs, CopyPastTheEnd) {
  const DeviceArray<int> values(10);
  std::vector<int> out(11);
  EXPECT_TRUE(faults([&] { cudaMemcpy(out.data(), values.data(), 44, cudaMemcpyDeviceToHost); },
                     cudaErrorIllegalAddress, {"cudaMemcpy: 44 bytes", "allocation of 40 bytes"}));
}

TEST_F(HostBugs, CopyInTheWrongDirection) {
  const DeviceArray<int> values(1);
  int out = 0;
  EXPECT_TRUE(faults([&] { cudaMemcpy(&out, values.data(), 4, cudaMemcpyHostToDevice); },
                     cudaErrorInvalidMemcpyDirection, {"direction"}));
}

TEST_F(HostBugs, CopyOnAnotherDevicesStream) {
  const DeviceArray<int> values(1);
  check(cudaSetDevice(1));
  EXPECT_TRUE(faults(
      [&] { cudaMemcpyAsync(values.data(), pinned_int(0), 4, cudaMemcpyDefault, make_stream()); },
      cudaErrorInvalidValue, {"the memory belongs to device 0, and the stream to 1"}));
}

TEST_F(HostBugs, EventOnAnotherDevicesStream) {
  cudaEvent_t event = make_event();
  check(cudaSetDevice(1));
  EXPECT_TRUE(faults([&] { cudaEventRecord(event, make_stream()); }, cudaErrorInvalidResourceHandle,
                     {"the event belongs to device 0"}));
}

TEST_F(HostBugs, FreeingTwice) {
  int* const freed = DeviceArray<int>(1).data();
  EXPECT_TRUE(faults([&] { cudaFree(freed); }, cudaErrorInvalidValue, {"already freed"}));
}

TEST_F(HostBugs, UseAfterAFreeInStreamOrder) {
  cudaStream_t stream = make_stream();
  void* memory = nullptr;
  check(cudaMallocAsync(&memory, 4, stream));
  check(cudaFreeAsync(memory, stream));
  EXPECT_TRUE(
      faults([&] { cudaMemsetAsync(memory, 0, 4, stream); }, cudaErrorIllegalAddress, {"freed"}));
}

TEST_F(HostBugs, DestroyedStream) {
  cudaStream_t stream = make_stream();
  check(cudaStreamDestroy(stream));
  EXPECT_TRUE(faults([&] { cudaStreamSynchronize(stream); }, cudaErrorInvalidResourceHandle,
                     {"the stream does not exist"}));
}

TEST_F(HostBugs, MissingStreamSynchronisation) {
  const auto arrives = [](bool synchronise) {
    const DeviceArray<int> value(std::vector{42});
    int* const result = pinned_int(0);
    cudaStream_t stream = make_stream();
    copy_int(result, value.data(), stream);
    if (synchronise) check(cudaStreamSynchronize(stream));
    return *result == 42;
  };
  EXPECT_EQ(wrong_seeds([&] { return arrives(true); }), 0);
  EXPECT_EQ(wrong_seeds([&] { return arrives(false); }), kSeeds);
}

TEST_F(HostBugs, PinnedMemoryReusedTooSoon) {
  const auto arrives = [](bool synchronise) {
    const DeviceArray<int> value(1);
    int* const staged = pinned_int(42);
    cudaStream_t stream = make_stream(cudaStreamDefault);
    copy_int(value.data(), staged, stream);
    if (synchronise) check(cudaStreamSynchronize(stream));
    *staged = 0;
    return value.read()[0] == 42;
  };
  EXPECT_EQ(wrong_seeds([&] { return arrives(true); }), 0);
  EXPECT_EQ(wrong_seeds([&] { return arrives(false); }), kSeeds);
}

TEST_F(HostBugs, MissingWaitBetweenStreams) {
  const auto arrives = [](bool wait) {
    const DeviceArray<int> value(1);
    int* const result = pinned_int(0);
    cudaStream_t writer = make_stream();
    cudaStream_t reader = make_stream();
    cudaEvent_t written = make_event();
    copy_int(value.data(), pinned_int(42), writer);
    check(cudaEventRecord(written, writer));
    if (wait) check(cudaStreamWaitEvent(reader, written));
    copy_int(result, value.data(), reader);
    check(cudaStreamSynchronize(reader));
    return *result == 42;
  };
  EXPECT_EQ(wrong_seeds([&] { return arrives(true); }), 0);
  EXPECT_GT(wrong_seeds([&] { return arrives(false); }), kSeeds / 2);
}

TEST_F(HostBugs, TrustingTheDefaultStreamToWaitForANonBlockingOne) {
  const auto arrives = [](unsigned flags) {
    const DeviceArray<int> value(1);
    copy_int(value.data(), pinned_int(42), make_stream(flags));
    return value.read()[0] == 42;
  };
  EXPECT_EQ(wrong_seeds([&] { return arrives(cudaStreamDefault); }), 0);
  EXPECT_GT(wrong_seeds([&] { return arrives(cudaStreamNonBlocking); }), kSeeds / 2);
}

TEST_F(HostBugs, ReadingAfterOneQueryWhateverItSaid) {
  const auto arrives = [](bool poll) {
    const DeviceArray<int> value(std::vector{42});
    int* const result = pinned_int(0);
    cudaStream_t stream = make_stream();
    copy_int(result, value.data(), stream);
    while (cudaStreamQuery(stream) == cudaErrorNotReady && poll) {
    }
    return *result == 42;
  };
  EXPECT_EQ(wrong_seeds([&] { return arrives(true); }), 0);
  EXPECT_GT(wrong_seeds([&] { return arrives(false); }), 0);
}

}  // namespace
}  // namespace gpu_simulator
