// The counts for each kernel, on kernels whose answers can be worked out by hand.

#include "gpu_simulator/tests/support.h"

namespace gpu_simulator {
namespace {

class KernelCounting : public Simulated {
 protected:
  // The sum over all that `launch` starts.
  static KernelCounts counts_of(const std::function<void()>& launch) {
    count_kernels(true);
    launch();
    check(cudaDeviceSynchronize());
    return kernel_counts("");
  }
};

using Numbers = std::vector<std::uint64_t>;

Numbers numbers(const Traffic& traffic) {
  return {traffic.requests, traffic.useful_bytes, traffic.sectors, traffic.distinct_bytes,
          traffic.distinct_sectors};
}

Numbers numbers(const Atomics& atomics) {
  return {atomics.requests, atomics.operations, atomics.address_conflicts, atomics.bank_conflicts};
}

template <class T>
__global__ void gather(const T* from, T* to, unsigned stride) {
  to[blockIdx.x * blockDim.x + threadIdx.x] = from[threadIdx.x * stride];
}

template <class T>
__global__ void add_in_shared(unsigned stride) {
  __shared__ T sums[1024];
  atomicAdd(&sums[threadIdx.x * stride], T{threadIdx.x});
}

__global__ void add_in_global(unsigned* sums, unsigned lanes_per_sum) {
  atomicAdd(&sums[threadIdx.x / lanes_per_sum], threadIdx.x);
}

// The compiler cannot tell the state space of the address, so the atomic is a generic one.
__global__ void add_in_either(unsigned* global_sums) {
  __shared__ unsigned sums[32];
  atomicAdd((threadIdx.x < 8 ? sums : global_sums) + threadIdx.x, threadIdx.x);
}

__global__ void divide(double* values, float* singles) {
  singles[threadIdx.x] /= 3;
  if (threadIdx.x < 10) values[threadIdx.x] = (values[threadIdx.x] + 1) / 3;
}

TEST_F(KernelCounting, SectorsBesideUsefulBytes) {
  const DeviceArray<std::uint8_t> from(4096);
  const DeviceArray<std::uint8_t> to(4096);
  const auto bytes = [&](unsigned blocks, unsigned stride) {
    return counts_of([&] { gather<<<blocks, 64>>>(from.data(), to.data(), stride); });
  };
  EXPECT_EQ(numbers(bytes(1, 1).loads), (Numbers{2, 64, 2, 64, 2}));
  EXPECT_EQ(numbers(bytes(1, 32).loads), (Numbers{2, 64, 64, 64, 64}));
  EXPECT_EQ(numbers(bytes(1, 0).loads), (Numbers{2, 2, 2, 1, 1}));
  EXPECT_EQ(numbers(bytes(3, 2).loads), (Numbers{6, 192, 12, 64, 4}));
  EXPECT_EQ(numbers(bytes(3, 2).stores), (Numbers{6, 192, 6, 192, 6}));
}

TEST_F(KernelCounting, VectorsInPartOfAWarpAndEachLaunchAfresh) {
  const DeviceArray<uint4> from(64);
  const DeviceArray<uint4> to(64);
  const KernelCounts counts = counts_of([&] {
    for (int i = 0; i < 2; ++i) gather<<<1, 5>>>(from.data(), to.data(), 1);
  });
  EXPECT_EQ(counts.launches, 2U);
  EXPECT_EQ(numbers(counts.loads), (Numbers{2, 160, 6, 160, 6}));
  EXPECT_EQ(numbers(counts.stores), numbers(counts.loads));
  EXPECT_EQ(counts.thread_instructions, counters().thread_instructions);
  EXPECT_EQ(counts.thread_instructions, 5 * counts.warp_instructions);
}

TEST_F(KernelCounting, SharedAtomicsAndTheirConflicts) {
  const auto atomics = [](void (*kernel)(unsigned), unsigned stride) {
    return numbers(counts_of([&] { kernel<<<1, 32>>>(stride); }).shared_atomics);
  };
  EXPECT_EQ(atomics(add_in_shared<unsigned>, 1), (Numbers{1, 32, 0, 0}));
  EXPECT_EQ(atomics(add_in_shared<unsigned>, 2), (Numbers{1, 32, 0, 1}));
  EXPECT_EQ(atomics(add_in_shared<unsigned>, 32), (Numbers{1, 32, 0, 31}));
  EXPECT_EQ(atomics(add_in_shared<unsigned>, 0), (Numbers{1, 32, 31, 31}));
  EXPECT_EQ(atomics(add_in_shared<unsigned long long>, 1), (Numbers{1, 32, 0, 0}));
  EXPECT_EQ(atomics(add_in_shared<unsigned long long>, 2), (Numbers{1, 32, 0, 2}));
}

TEST_F(KernelCounting, GlobalAtomicsAndTheirConflicts) {
  const DeviceArray<unsigned> sums(64);
  const KernelCounts counts = counts_of([&] { add_in_global<<<1, 64>>>(sums.data(), 4); });
  EXPECT_EQ(numbers(counts.global_atomics), (Numbers{2, 64, 48, 0}));
  EXPECT_EQ(counts.shared_atomics.requests + counts.loads.requests + counts.stores.requests, 0U);
  const KernelCounts mixed = counts_of([&] { add_in_either<<<1, 32>>>(sums.data()); });
  EXPECT_EQ(mixed.shared_atomics.operations, 8U);
  EXPECT_EQ(mixed.global_atomics.operations, 24U);
}

TEST_F(KernelCounting, DoublePrecision) {
  const DeviceArray<double> values(32);
  const DeviceArray<float> singles(32);
  const KernelCounts counts = counts_of([&] { divide<<<1, 32>>>(values.data(), singles.data()); });
  EXPECT_EQ(counts.double_operations, 20U);
  EXPECT_EQ(counts.double_divisions, 10U);
}

TEST_F(KernelCounting, KernelsGoByTheirNamesAndCountOnlyWhileAsked) {
  const DeviceArray<unsigned> sums(32);
  add_in_global<<<1, 1>>>(sums.data(), 1);  // it runs only later
  count_kernels(true);
  add_in_global<<<1, 1>>>(sums.data(), 1);
  add_in_shared<unsigned><<<1, 1>>>(1);
  gather<<<1, 1>>>(sums.data(), sums.data(), 1);
  count_kernels(false);
  add_in_either<<<1, 1>>>(sums.data());
  check(cudaDeviceSynchronize());
  std::vector<std::string> names;
  for (const auto& [name, counts] : kernel_counts()) names.push_back(name);
  EXPECT_EQ(names, (std::vector<std::string>{"add_in_global", "add_in_shared<unsigned int>",
                                             "gather<unsigned int>"}));
  EXPECT_EQ(kernel_counts("add_in").launches, 2U);
  EXPECT_TRUE(mentions(describe_kernel_counts(), {"add_in_global: 1 launches", "4 bytes in 1 "}));
}

}  // namespace
}  // namespace gpu_simulator
