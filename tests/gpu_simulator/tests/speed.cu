// Prints how many thread-instructions the simulator runs in a second, for a few kinds of kernel.

#include <chrono>
#include <cstdio>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_store.cuh>

#include "gpu_simulator/control.h"
#include "gpu_simulator/tests/device_array.h"
#include "learn/metrics/losses.h"

namespace gpu_simulator {
namespace {

constexpr unsigned kThreads = 256;
constexpr unsigned kItems = 4;
constexpr unsigned kBlocks = 256;
constexpr unsigned kValues = kBlocks * kThreads * kItems;

// Each kernel's block reads kThreads * kItems values, and writes no more than that.
using Kernel = void (*)(const unsigned* in, unsigned* out);

__device__ unsigned first_value() { return blockIdx.x * kThreads * kItems; }

__global__ void exponentiate(const unsigned* in, unsigned* out) {
  for (unsigned i = threadIdx.x; i < kThreads * kItems; i += kThreads) {
    const float margin = static_cast<float>(in[first_value() + i] % 1000) / 100;
    out[first_value() + i] = __float_as_uint(treering::sigmoid(margin));
  }
}

__global__ void count_bytes(const unsigned* in, unsigned* out) {
  __shared__ unsigned counts[kThreads];
  counts[threadIdx.x] = 0;
  __syncthreads();
  for (unsigned i = threadIdx.x; i < kThreads * kItems; i += kThreads) {
    const unsigned word = in[first_value() + i];
    for (unsigned shift = 0; shift < 32; shift += 8) atomicAdd(&counts[word >> shift & 255], 1);
  }
  __syncthreads();
  atomicAdd(&out[threadIdx.x], counts[threadIdx.x]);
}

__global__ void sort_tiles(const unsigned* in, unsigned* out) {
  using Sort = cub::BlockRadixSort<unsigned, kThreads, kItems>;
  __shared__ Sort::TempStorage storage;
  unsigned items[kItems];
  cub::LoadDirectBlocked(threadIdx.x, in + first_value(), items);
  Sort(storage).Sort(items);
  cub::StoreDirectBlocked(threadIdx.x, out + first_value(), items);
}

// The worst case: a warp's instruction does the work of only one thread.
__global__ void one_lane(const unsigned* in, unsigned* out) {
  if (threadIdx.x != 0) return;
  unsigned hash = 0;
  for (unsigned i = 0; i < kThreads * kItems; ++i) hash = hash * 31 + in[first_value() + i];
  out[blockIdx.x] = hash;
}

void measure(const char* name, Kernel kernel) {
  std::mt19937_64 random(1);
  const DeviceArray<unsigned> in(random_values<unsigned>(random, kValues, 1ULL << 32));
  const DeviceArray<unsigned> out(kValues);
  const std::uint64_t before = counters().thread_instructions;
  const auto began = std::chrono::steady_clock::now();
  std::chrono::duration<double> taken{};
  for (; taken.count() < 1; taken = std::chrono::steady_clock::now() - began) {
    kernel<<<kBlocks, kThreads>>>(in.data(), out.data());
    check(cudaDeviceSynchronize());
  }
  const auto instructions = static_cast<double>(counters().thread_instructions - before);
  std::printf("%-20s %5.0f million thread-instructions a second\n", name,
              instructions / taken.count() / 1e6);
}

}  // namespace
}  // namespace gpu_simulator

int main() {
  using namespace gpu_simulator;
  measure("sigmoid", exponentiate);
  measure("shared histogram", count_bytes);
  measure("cub::BlockRadixSort", sort_tiles);
  measure("one lane of a warp", one_lane);
}
