// Bugs planted in kernels and their launches. Where it can, a test runs the mended form too.

#include <algorithm>
#include <cstdio>
#include <numeric>

#include "gpu_simulator/tests/support.h"

namespace gpu_simulator {
namespace {

using KernelBugs = Simulated;
using UnsupportedPtx = Simulated;

constexpr int kThreads = 128;

__global__ void fill(int* out) { out[blockIdx.x * blockDim.x + threadIdx.x] = 7; }

TEST_F(KernelBugs, WritePastTheEnd) {
  const DeviceArray<int> out(100), neighbour(100);
  fill<<<2, 50>>>(out.data());
  EXPECT_EQ(out.read(), std::vector(100, 7));
  EXPECT_TRUE(faults([&] { fill<<<2, 50>>>(out.data() + 1); }, cudaErrorIllegalAddress,
                     {"offset 400 of an allocation of 400 bytes", "fill(int*)",
                      "block (1, 0, 0), thread (49, 0, 0)", "st.global", "SEED=0"}));
}

TEST_F(KernelBugs, WriteBeforeTheStart) {
  const DeviceArray<int> out(100);
  EXPECT_TRUE(faults([&] { fill<<<1, 50>>>(out.data() - 1); }, cudaErrorIllegalAddress,
                     {"offset -4 of", "thread (0, 0, 0)"}));
}

TEST_F(KernelBugs, FreedMemory) {
  int* const freed = DeviceArray<int>(100).data();
  const DeviceArray<int> successor(100);
  EXPECT_TRUE(faults([&] { fill<<<1, 1>>>(freed); }, cudaErrorIllegalAddress, {"freed", "fill"}));
}

TEST_F(KernelBugs, PageableHostMemory) {
  int value = 0;
  EXPECT_TRUE(faults([&] { fill<<<1, 1>>>(&value); }, cudaErrorIllegalAddress,
                     {"neither device memory nor pinned memory", "fill"}));
}

TEST_F(KernelBugs, AnotherDevicesPointer) {
  const DeviceArray<int> out(1);
  check(cudaSetDevice(1));
  EXPECT_TRUE(faults([&] { fill<<<1, 1>>>(out.data()); }, cudaErrorIllegalAddress,
                     {"belongs to device 0, not to device 1", "fill", "thread (0, 0, 0)"}));
}

TEST_F(KernelBugs, AnotherDevicesStream) {
  cudaStream_t stream = make_stream();
  check(cudaSetDevice(1));
  const DeviceArray<int> out(1);
  EXPECT_TRUE(faults([&] { fill<<<1, 1, 0, stream>>>(out.data()); }, cudaErrorInvalidResourceHandle,
                     {"the stream belongs to device 0", "fill"}));
}

__global__ void fill_four(int4* out) { *out = {1, 2, 3, 4}; }

TEST_F(KernelBugs, MisalignedVector) {
  const DeviceArray<int> out(8);
  const auto fill_at = [&](int i) { fill_four<<<1, 1>>>(reinterpret_cast<int4*>(out.data() + i)); };
  EXPECT_TRUE(faults([&] { fill_at(4); }, cudaSuccess, {}));
  EXPECT_TRUE(faults([&] { fill_at(2); }, cudaErrorMisalignedAddress,
                     {"16 bytes", "misaligned", "fill_four", "thread (0, 0, 0)"}));
}

template <int kAlignment>
__global__ void bytes_as_words(int* out) {
  alignas(kAlignment) __shared__ char bytes[64];
  bytes[threadIdx.x] = 1;
  __syncthreads();
  *out = reinterpret_cast<volatile int*>(bytes)[threadIdx.x / 4];
}

TEST_F(KernelBugs, SharedBytesThatAreAlignedOnlyByLuck) {
  const DeviceArray<int> out(1);
  EXPECT_TRUE(faults([&] { bytes_as_words<4><<<1, 64>>>(out.data()); }, cudaSuccess, {}));
  EXPECT_TRUE(faults([&] { bytes_as_words<1><<<1, 64>>>(out.data()); }, cudaErrorMisalignedAddress,
                     {"bytes_as_words", "ld.volatile.shared"}));
}

__global__ void reverse(int* values, bool synchronise) {
  __shared__ int staged[kThreads];
  staged[threadIdx.x] = values[threadIdx.x];
  if (synchronise) __syncthreads();
  values[threadIdx.x] = staged[kThreads - 1 - threadIdx.x];
}

TEST_F(KernelBugs, PastStaticSharedMemory) {
  const DeviceArray<int> values(kThreads + 1);
  EXPECT_TRUE(faults([&] { reverse<<<1, kThreads + 1>>>(values.data(), true); },
                     cudaErrorIllegalAddress,
                     {"offset 512 of 512 bytes of shared memory", "thread (128, 0, 0)"}));
}

__global__ void read_shared(int index, int* out) {
  extern __shared__ int dynamic[];
  *out = dynamic[index];
}

TEST_F(KernelBugs, PastDynamicSharedMemory) {
  const DeviceArray<int> out(1);
  EXPECT_TRUE(faults([&] { read_shared<<<1, 1, 40>>>(9, out.data()); }, cudaSuccess, {}));
  EXPECT_TRUE(faults([&] { read_shared<<<1, 1, 40>>>(10, out.data()); }, cudaErrorIllegalAddress,
                     {"offset 40 of 40 bytes of shared memory", "read_shared"}));
}

__global__ void read_local(int index, int* values) {
  volatile int own[8];
  for (int i = 0; i < 8; ++i) own[i] = values[i];
  *values = own[index];
}

TEST_F(KernelBugs, PastALocalArray) {
  const DeviceArray<int> values(8);
  EXPECT_TRUE(faults([&] { read_local<<<1, 1>>>(7, values.data()); }, cudaSuccess, {}));
  EXPECT_TRUE(faults([&] { read_local<<<1, 1>>>(8, values.data()); }, cudaErrorIllegalAddress,
                     {"of local memory", "read_local"}));
}

__global__ void __launch_bounds__(64) bounded() {}

TEST_F(KernelBugs, LaunchLimits) {
  const auto refused = [](const std::function<void()>& launch, const std::string& message) {
    restart();
    return faults(launch, cudaErrorInvalidConfiguration, {message, "in kernel"});
  };
  EXPECT_TRUE(refused([] { fill<<<1, 1025>>>(nullptr); }, "cannot be 1025 x 1 x 1"));
  EXPECT_TRUE(refused([] { fill<<<1, {32, 33}>>>(nullptr); }, "cannot be 32 x 33 x 1"));
  EXPECT_TRUE(refused([] { fill<<<1, {1, 1, 65}>>>(nullptr); }, "cannot be 1 x 1 x 65"));
  EXPECT_TRUE(refused([] { fill<<<0, 1>>>(nullptr); }, "a grid cannot be 0 x 1 x 1"));
  EXPECT_TRUE(refused([] { fill<<<{1, 65536}, 1>>>(nullptr); }, "a grid cannot be 1 x 65536"));
  EXPECT_TRUE(refused([] { bounded<<<1, 65>>>(); }, "at most 64 threads"));
}

TEST_F(KernelBugs, SharedMemoryLimitsAreRaisedForEachDevice) {
  const auto launch_with = [](int bytes) { bounded<<<1, 1, bytes>>>(); };
  const auto allow = [](int bytes) {
    cudaFuncSetAttribute(bounded, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  };
  allow(227 << 10);
  EXPECT_TRUE(faults([&] { launch_with(227 << 10); }, cudaSuccess, {}));
  EXPECT_TRUE(
      faults([&] { allow((227 << 10) + 1); }, cudaErrorInvalidValue, {"232448", "bounded"}));
  check(cudaSetDevice(1));
  EXPECT_TRUE(faults([&] { launch_with(48 << 10); }, cudaSuccess, {}));
  EXPECT_TRUE(faults([&] { launch_with((48 << 10) + 1); }, cudaErrorInvalidValue,
                     {"limit of 49152", "bounded"}));
}

__global__ void leave_early(unsigned staying, int* out) {
  if (threadIdx.x >= staying) return;
  __syncthreads();
  out[threadIdx.x] = 1;
}

TEST_F(KernelBugs, BarrierThatSomeThreadsNeverReach) {
  const DeviceArray<int> out(kThreads);
  EXPECT_TRUE(faults([&] { leave_early<<<1, kThreads>>>(kThreads, out.data()); }, cudaSuccess, {}));
  EXPECT_TRUE(faults([&] { leave_early<<<1, kThreads>>>(70, out.data()); }, cudaErrorLaunchFailure,
                     {"divergent barrier: thread 70 of the block returned", "leave_early"}));
}

__global__ void part_ways(unsigned border, int* out) {
  if (threadIdx.x < border) {
    __syncthreads();
  } else {
    out[threadIdx.x] = __syncthreads_count(1);
  }
}

TEST_F(KernelBugs, TwoBarriersInOneWarpOrInTwo) {
  for (const unsigned border : {5, 64}) {
    restart();
    const DeviceArray<int> out(kThreads);
    EXPECT_TRUE(faults([&] { part_ways<<<1, kThreads>>>(border, out.data()); },
                       cudaErrorLaunchFailure, {"divergent barrier", "at another", "part_ways"}));
  }
}

__global__ void shuffle(unsigned mask, int* out) { *out = __shfl_sync(mask, threadIdx.x, 0); }

TEST_F(KernelBugs, ShuffleFromOutsideItsMask) {
  const DeviceArray<int> out(1);
  EXPECT_TRUE(faults([&] { shuffle<<<1, 16>>>(0xFFFF, out.data()); }, cudaSuccess, {}));
  EXPECT_TRUE(faults([&] { shuffle<<<1, 17>>>(0xFFFF, out.data()); }, cudaErrorIllegalInstruction,
                     {"not in its own mask", "thread (16, 0, 0)"}));
}

TEST_F(KernelBugs, MissingSyncthreads) {
  const auto reverses = [](bool synchronise) {
    std::vector<int> values(kThreads);
    std::iota(values.begin(), values.end(), 0);
    const DeviceArray<int> data(values);
    reverse<<<1, kThreads>>>(data.data(), synchronise);
    std::reverse(values.begin(), values.end());
    return data.read() == values;
  };
  EXPECT_EQ(wrong_seeds([&] { return reverses(true); }), 0);
  EXPECT_EQ(wrong_seeds([&] { return reverses(false); }), kSeeds);
}

// One lane of each warp counts, so only the order of warps and blocks can lose a count.
__global__ void count(volatile int* total, int times, bool atomically) {
  for (int i = 0; i < times && threadIdx.x % 32 == 0; ++i) {
    if (atomically) {
      atomicAdd(const_cast<int*>(total), 1);
    } else {
      *total = *total + 1;
    }
  }
}

int counted(int blocks, int warps, int times, bool atomically) {
  const DeviceArray<int> total(std::vector{0});
  count<<<blocks, 32 * warps>>>(total.data(), times, atomically);
  return total.read()[0];
}

TEST_F(KernelBugs, MissingAtomicBetweenWarps) {
  EXPECT_EQ(wrong_seeds([] { return counted(1, 8, 500, true) == 4000; }), 0);
  EXPECT_EQ(wrong_seeds([] { return counted(1, 8, 500, false) == 4000; }), kSeeds);
  EXPECT_GT(wrong_seeds([] { return counted(1, 8, 1, false) == 8; }), kSeeds / 4);
}

TEST_F(KernelBugs, MissingAtomicBetweenBlocks) {
  EXPECT_EQ(wrong_seeds([] { return counted(8, 1, 10000, true) == 80000; }), 0);
  EXPECT_EQ(wrong_seeds([] { return counted(8, 1, 10000, false) == 80000; }), kSeeds);
  EXPECT_GT(wrong_seeds([] { return counted(8, 1, 1, false) == 8; }), kSeeds / 2);
}

TEST_F(KernelBugs, ASeedReplaysItsRace) {
  const auto with_seed = [](const char* seed) {
    restart_with("TREERING_SIMULATED_SEED", seed);
    return counted(4, 8, 500, false);
  };
  EXPECT_EQ(with_seed("1"), with_seed("1"));
  EXPECT_NE(with_seed("1"), with_seed("2"));
}

TEST_F(KernelBugs, SharedMemoryThatWasNeverCleared) {
  const auto is_zero = [] {
    const DeviceArray<int> out(1);
    read_shared<<<1, 1, 40>>>(3, out.data());
    return out.read()[0] == 0;
  };
  EXPECT_EQ(wrong_seeds(is_zero), kSeeds);
}

__global__ void stop(unsigned thread) {
  if (threadIdx.x == thread) __trap();
}

TEST_F(KernelBugs, Trap) {
  EXPECT_TRUE(faults([] { stop<<<1, kThreads>>>(37); }, cudaErrorLaunchFailure,
                     {"trapped", "thread (37, 0, 0)"}));
}

__global__ void approximate(float* value) {
  if (value != nullptr) *value = __sinf(*value);
}

TEST_F(UnsupportedPtx, AnInstructionEvenIfItIsNotReached) {
  EXPECT_TRUE(faults([] { approximate<<<1, 1>>>(nullptr); }, cudaErrorNotSupported,
                     {"does not support the instruction sin.approx.f32", "approximate"}));
}

__global__ void round_up(float* values) { *values = __fadd_ru(values[0], values[1]); }

TEST_F(UnsupportedPtx, AModifierOfAKnownInstruction) {
  EXPECT_TRUE(faults([] { round_up<<<1, 1>>>(nullptr); }, cudaErrorNotSupported,
                     {"add.rp.f32", "round_up"}));
}

__global__ void read_clock(long long* out) { *out = clock64(); }

TEST_F(UnsupportedPtx, ASpecialRegister) {
  EXPECT_TRUE(faults([] { read_clock<<<1, 1>>>(nullptr); }, cudaErrorNotSupported,
                     {"the register %clock64", "read_clock"}));
}

__global__ void greet() { printf("hello from %u\n", threadIdx.x); }

TEST_F(UnsupportedPtx, ACall) {
  EXPECT_TRUE(faults([] { greet<<<1, 1>>>(); }, cudaErrorNotSupported,
                     {"calls of device functions", "greet"}));
}

}  // namespace
}  // namespace gpu_simulator
