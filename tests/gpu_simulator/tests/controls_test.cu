// The variables that set the simulator up, and its counters.

#include "gpu_simulator/tests/support.h"

namespace gpu_simulator {
namespace {

using Variables = Simulated;
using Counting = Simulated;

__global__ void increment(int* value) { atomicAdd(value, 1); }

__global__ void wait_for(const volatile int* flag) {
  while (*flag == 0) __nanosleep(100);
}

std::vector<int> visible_gpus() {
  int count = -1;
  const cudaError_t result = cudaGetDeviceCount(&count);
  EXPECT_EQ(result, count == 0 ? cudaErrorNoDevice : cudaSuccess);
  std::vector<int> gpus;
  for (int device = 0; device < count; ++device) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, device));
    EXPECT_EQ(10 * properties.major + properties.minor, 90);
    EXPECT_EQ(properties.uuid.bytes[15], properties.pciBusID);
    gpus.push_back(properties.pciBusID);
  }
  return gpus;
}

TEST_F(Variables, Gpus) {
  EXPECT_EQ(visible_gpus(), (std::vector{0, 1, 2, 3}));
  EXPECT_EQ(cudaSetDevice(3), cudaSuccess);
  EXPECT_EQ(cudaSetDevice(4), cudaErrorInvalidDevice);
  restart_with("TREERING_SIMULATED_GPUS", "");
  EXPECT_EQ(visible_gpus(), std::vector{0});
  restart_with("TREERING_SIMULATED_GPUS", "0");
  EXPECT_EQ(visible_gpus(), std::vector<int>{});
}

TEST_F(Variables, VisibleDevices) {
  const std::vector<std::pair<std::string, std::vector<int>>> cases = {
      {"3,1", {3, 1}}, {"", {}}, {"-1", {}}, {"2,4,1", {2}}, {"0,x,1", {0}}, {"1,1", {}}};
  for (const auto& [list, gpus] : cases) {
    restart_with("CUDA_VISIBLE_DEVICES", list);
    EXPECT_EQ(visible_gpus(), gpus) << list;
  }
}

TEST_F(Variables, PinnedMemoryRunsOutForAllDevicesAndComesBack) {
  restart_with("TREERING_SIMULATED_PINNED_MEMORY", "1000");
  void* first = nullptr;
  void* second = nullptr;
  check(cudaMallocHost(&first, 600));
  check(cudaSetDevice(1));
  EXPECT_EQ(cudaHostAlloc(&second, 401, cudaHostAllocPortable), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
  check(cudaFreeHost(first));
  EXPECT_EQ(cudaMallocHost(&second, 1000), cudaSuccess);
}

TEST_F(Variables, MemoryRunsOutOnOneDeviceAndComesBack) {
  restart_with("TREERING_SIMULATED_MEMORY", "1000");
  void* first = nullptr;
  void* second = nullptr;
  check(cudaMalloc(&first, 600));
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  EXPECT_EQ(free, 400U);
  EXPECT_EQ(total, 1000U);
  EXPECT_EQ(cudaMalloc(&second, 401), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaMallocAsync(&second, 401, nullptr), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  check(cudaFree(first));
  EXPECT_EQ(cudaMalloc(&second, 1000), cudaSuccess);
  check(cudaSetDevice(1));
  EXPECT_EQ(cudaMalloc(&second, 1000), cudaSuccess);
}

TEST_F(Variables, MissingOrOldDriver) {
  for (const int driver : {0, 11080}) {
    restart_with("TREERING_SIMULATED_DRIVER", std::to_string(driver));
    int count = -1;
    EXPECT_EQ(cudaGetDeviceCount(&count), cudaErrorInsufficientDriver);
    EXPECT_EQ(count, -1) << "CUDA leaves it unwritten";
    int version = -1;
    check(cudaDriverGetVersion(&version));
    EXPECT_EQ(version, driver);
  }
}

TEST_F(Variables, TheSizeOfADevice) {
  restart_with("TREERING_SIMULATED_MULTIPROCESSORS", "40");
  restart_with("TREERING_SIMULATED_SHARED_MEMORY", "65536");
  int multiprocessors = 0;
  check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  EXPECT_EQ(multiprocessors, 40);
  const auto ask_for = [](int bytes) {
    cudaFuncSetAttribute(reinterpret_cast<const void*>(increment),
                         cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  };
  EXPECT_TRUE(faults([&] { ask_for(65536); }, cudaSuccess, {}));
  EXPECT_TRUE(faults([&] { ask_for(65537); }, cudaErrorInvalidValue, {"over the 65536"}));
}

// This file has machine code and PTX for 9.0.
TEST_F(Variables, ADeviceNeedsMachineCodeOrPtxThatItsDriverKnows) {
  const auto launch_on = [](const char* capability) {
    restart_with("TREERING_SIMULATED_CAPABILITY", capability);
    increment<<<1, 1>>>(pinned_int(0));
    return cudaGetLastError();
  };
  EXPECT_EQ(launch_on("89"), cudaErrorNoKernelImageForDevice);
  EXPECT_EQ(launch_on("120"), cudaSuccess);
  restart_with("TREERING_SIMULATED_NEWEST_PTX", "88");
  EXPECT_EQ(launch_on("120"), cudaErrorUnsupportedPtxVersion);
  EXPECT_EQ(launch_on("90"), cudaSuccess);
  restart_with("TREERING_SIMULATED_NEWEST_PTX", "99");
  EXPECT_EQ(launch_on("120"), cudaSuccess);
}

TEST_F(Counting, OpenDevices) {
  int device = -1;
  check(cudaGetDevice(&device));
  check(cudaGetLastError());
  EXPECT_EQ(counters().open_devices, 0U);
  pinned_int(0);
  check(cudaSetDevice(2));
  EXPECT_EQ(counters().open_devices, 0b101U);
}

TEST_F(Variables, StepLimitEndsAKernelThatNeverDoes) {
  restart_with("TREERING_SIMULATED_STEP_LIMIT", "10000");
  EXPECT_TRUE(faults([] { wait_for<<<1, 1>>>(pinned_int(1)); }, cudaSuccess, {}));
  EXPECT_TRUE(faults([] { wait_for<<<1, 1>>>(pinned_int(0)); }, cudaErrorLaunchTimeout,
                     {"not finished in 10000 steps", "wait_for"}));
}

__global__ void nap(int times) {
  for (int i = 0; i < times; ++i) __nanosleep(100);
}

TEST_F(Variables, StepLimitCountsOnlyWhatRuns) {
  restart_with("TREERING_SIMULATED_STEP_LIMIT", "10000");
  EXPECT_TRUE(faults([] { nap<<<1, 1>>>(1000); }, cudaSuccess, {}));
}

TEST_F(Variables, AFailedLaunchShowsLateAndSticksToItsDevice) {
  restart_with("TREERING_SIMULATED_FAIL_LAUNCH", "3");
  int* const runs = pinned_int(0);
  for (int i = 0; i < 5; ++i) increment<<<1, 1>>>(runs);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_TRUE(faults([] {}, cudaErrorLaunchFailure, {"FAIL_LAUNCH", "increment"}));
  EXPECT_EQ(*runs, 2);
  for (int i = 0; i < 2; ++i) EXPECT_EQ(cudaGetLastError(), cudaErrorLaunchFailure);
  void* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, 1), cudaErrorLaunchFailure);
  check(cudaSetDevice(1));
  EXPECT_TRUE(faults([&] { increment<<<1, 1>>>(runs); }, cudaSuccess, {}));
  EXPECT_EQ(*runs, 3);
}

TEST_F(Variables, AValueThatCannotBeReadAborts) {
  const auto start_with = [](const char* name, const char* value) {
    restart_with(name, value);
    counters();
  };
  EXPECT_DEATH(start_with("TREERING_SIMULATED_MEMORY", "4G"), "MEMORY is '4G', not a whole number");
  EXPECT_DEATH(start_with("TREERING_SIMULATED_GPUS", "65"), "not at most 64");
  EXPECT_DEATH(start_with("TREERING_SIMULATED_NCCL_SETUP", "yes"), "not fail or hang");
}

TEST_F(Counting, BytesAndAllocations) {
  const DeviceArray<int> first(std::vector(10, 1));
  {
    const DeviceArray<int> second(5);
    check(cudaMemcpy(second.data(), first.data(), 20, cudaMemcpyDeviceToDevice));
    EXPECT_EQ(second.read(3), std::vector(3, 1));
    EXPECT_EQ(counters().bytes_in_use, 60U);
  }
  const Counters seen = counters();
  EXPECT_EQ(seen.bytes_to_device, 40U);
  EXPECT_EQ(seen.bytes_on_device, 20U);
  EXPECT_EQ(seen.bytes_to_host, 12U);
  EXPECT_EQ(seen.allocations, 2U);
  EXPECT_EQ(seen.bytes_in_use, 40U);
}

TEST_F(Counting, LaunchesWhenAskedAndInstructionsWhenRun) {
  int* const runs = pinned_int(0);
  increment<<<1, 1>>>(runs);
  EXPECT_EQ(counters().launches, 1U);
  EXPECT_EQ(counters().thread_instructions, 0U);
  check(cudaDeviceSynchronize());
  const std::uint64_t of_one_thread = counters().thread_instructions;
  EXPECT_GT(of_one_thread, 0U);
  increment<<<3, 50>>>(runs);
  check(cudaDeviceSynchronize());
  EXPECT_EQ(counters().launches, 2U);
  EXPECT_EQ(counters().thread_instructions, 151 * of_one_thread);
}

TEST_F(Counting, OnlyWaitsThatBringNews) {
  int* const runs = pinned_int(0);
  cudaStream_t stream = make_stream();
  for (int i = 0; i < 10; ++i) {
    increment<<<1, 1, 0, stream>>>(runs);
    while (i % 2 == 0 && cudaStreamQuery(stream) == cudaErrorNotReady) {
    }
    check(cudaStreamSynchronize(stream));
    check(cudaDeviceSynchronize());
  }
  EXPECT_EQ(counters().synchronisations, 10U);
}

}  // namespace
}  // namespace gpu_simulator
