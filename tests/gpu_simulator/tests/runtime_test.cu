// Calls of the runtime whose effects are more than a copy or a launch.

#include <numeric>
#include <thread>

#include "gpu_simulator/tests/support.h"

namespace gpu_simulator {
namespace {

using Runtime = Simulated;

__global__ void twice(const int* from, int* to) { to[threadIdx.x] = 2 * from[threadIdx.x]; }

__global__ void copy_with_hints(const int* from, int* to) {
  int value = 0;
  asm volatile("prefetch.global.L2 [%0];" ::"l"(from));
  asm volatile("ld.global.nc.L1::no_allocate.L2::128B.s32 %0, [%1];" : "=r"(value) : "l"(from));
  asm volatile("st.global.L1::evict_first.s32 [%0], %1;" ::"l"(to), "r"(value));
}

TEST_F(Runtime, CacheHintsChangeNothing) {
  const DeviceArray<int> values(std::vector{7, 0});
  copy_with_hints<<<1, 1>>>(values.data(), values.data() + 1);
  EXPECT_EQ(values.read(), (std::vector{7, 7}));
}

TEST_F(Runtime, TheClockMovesWithTheWork) {
  const DeviceArray<int> values(64);
  const auto time_of = [&](unsigned threads) {
    cudaEvent_t start = nullptr;
    cudaEvent_t end = nullptr;
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&end));
    check(cudaEventRecord(start));
    twice<<<1, threads>>>(values.data(), values.data());
    check(cudaEventRecord(end));
    float milliseconds = 0;
    EXPECT_EQ(cudaEventElapsedTime(&milliseconds, start, end), cudaErrorNotReady);
    check(cudaEventSynchronize(end));
    check(cudaEventElapsedTime(&milliseconds, start, end));
    return milliseconds;
  };
  EXPECT_GT(time_of(1), 0);
  EXPECT_GT(time_of(64), time_of(1));
  float ignored = 0;
  EXPECT_TRUE(faults([&] { cudaEventElapsedTime(&ignored, make_event(), make_event()); },
                     cudaErrorInvalidResourceHandle, {"must have timing"}));
}

TEST_F(Runtime, PointersTellWhereTheyAre) {
  check(cudaSetDevice(2));
  const DeviceArray<int> values(4);
  check(cudaSetDevice(0));
  cudaPointerAttributes found{};
  check(cudaPointerGetAttributes(&found, values.data() + 3));
  EXPECT_EQ(found.type, cudaMemoryTypeDevice);
  EXPECT_EQ(found.device, 2);
  check(cudaPointerGetAttributes(&found, pinned_int(0)));
  EXPECT_EQ(found.type, cudaMemoryTypeHost);
  check(cudaPointerGetAttributes(&found, &found));
  EXPECT_EQ(found.type, cudaMemoryTypeUnregistered);
}

TEST_F(Runtime, CopiesRowsWithAPitch) {
  std::vector<int> table(12);
  std::iota(table.begin(), table.end(), 0);
  const DeviceArray<int> out(std::vector(8, -1));
  check(cudaMemcpy2DAsync(out.data(), 12, &table[1], 16, 8, 3, cudaMemcpyHostToDevice));
  EXPECT_EQ(out.read(), (std::vector{1, 2, -1, 5, 6, -1, 9, 10}));
  EXPECT_EQ(counters().bytes_to_device, 32U + 24U);
  EXPECT_TRUE(
      faults([&] { cudaMemcpy2DAsync(out.data(), 16, &table[1], 16, 8, 3, cudaMemcpyDefault); },
             cudaErrorIllegalAddress, {"40 bytes"}));
}

TEST_F(Runtime, CopiesBetweenDevices) {
  const DeviceArray<int> first(std::vector{1, 2});
  check(cudaSetDevice(1));
  const DeviceArray<int> second(2);
  check(cudaMemcpyPeerAsync(second.data(), 1, first.data(), 0, 4));
  check(cudaMemcpyAsync(second.data() + 1, first.data() + 1, 4, cudaMemcpyDefault));
  EXPECT_EQ(second.read(), (std::vector{1, 2}));
  EXPECT_EQ(counters().bytes_between_devices, 8U);
  EXPECT_TRUE(faults([&] { cudaMemcpyPeerAsync(second.data(), 1, first.data(), 2, 4); },
                     cudaErrorIllegalAddress, {"belongs to device 0"}));
}

TEST_F(Runtime, KernelsReachRegisteredMemoryOverTheBus) {
  std::vector<int> values = {1, 2, 3, 0, 0, 0};
  check(cudaHostRegister(values.data(), 24, cudaHostRegisterDefault));
  twice<<<1, 3>>>(values.data(), values.data() + 3);
  check(cudaDeviceSynchronize());
  EXPECT_EQ(values, (std::vector{1, 2, 3, 2, 4, 6}));
  EXPECT_EQ(counters().bytes_to_device, 12U);
  EXPECT_EQ(counters().bytes_to_host, 12U);
  EXPECT_EQ(cudaHostRegister(&values[5], 4, 0), cudaErrorHostMemoryAlreadyRegistered);
  check(cudaHostUnregister(values.data()));
  EXPECT_EQ(cudaHostUnregister(values.data()), cudaErrorHostMemoryNotRegistered);
  EXPECT_TRUE(faults([&] { twice<<<1, 1>>>(values.data(), values.data()); },
                     cudaErrorIllegalAddress, {"neither device memory nor pinned memory"}));
}

TEST_F(Runtime, APoolKeepsMemoryUpToItsThreshold) {
  const auto taken = [] {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total));
    return total - free;
  };
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, 0};
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties));
  std::uint64_t bytes = 600;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &bytes));
  void* memory = nullptr;
  check(cudaMallocFromPoolAsync(&memory, 1000, pool, nullptr));
  EXPECT_EQ(taken(), 1000U);
  check(cudaFreeAsync(memory, nullptr));
  EXPECT_EQ(taken(), 600U);
  check(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &bytes));
  EXPECT_EQ(bytes, 1000U);
  check(cudaMemPoolTrimTo(pool, 100));
  EXPECT_EQ(taken(), 100U);
  check(cudaMemPoolDestroy(pool));
  EXPECT_EQ(taken(), 0U);
}

TEST_F(Runtime, EachThreadHasItsOwnStreamWhichTheLegacyStreamWaitsFor) {
  int* const value = pinned_int(1);
  twice<<<1, 1, 0, cudaStreamPerThread>>>(value, value);
  std::thread([] { EXPECT_EQ(cudaStreamQuery(cudaStreamPerThread), cudaSuccess); }).join();
  check(cudaStreamSynchronize(cudaStreamLegacy));
  EXPECT_EQ(*value, 2);
}

}  // namespace
}  // namespace gpu_simulator
