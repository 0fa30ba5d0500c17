#pragma once

#include <cstddef>
#include <cstdint>
#include <cub/block/block_scan.cuh>

#include "gpu/kernels/check.h"
#include "gpu/kernels/kernel_timer.h"
#include "gpu/kernels/views.h"

namespace treering::gpu {

inline constexpr std::uint32_t kWarp = 32;
inline constexpr std::uint32_t kAllLanes = 0xFFFFFFFF;
inline constexpr std::uint32_t kThreads = 256;  // in a block, unless a kernel has its own number
inline constexpr std::uint32_t kWarps = kThreads / kWarp;

constexpr std::uint32_t blocks_for(std::size_t items, std::size_t per_block = kThreads) {
  return static_cast<std::uint32_t>((items + per_block - 1) / per_block);
}

// For kernels that stride over rows and end in atomics: enough blocks to fill any GPU, and no more.
constexpr std::uint32_t blocks_to_reduce(std::size_t rows) {
  return smaller(blocks_for(rows, 8 * kThreads), 1024U);
}

struct Launch {
  const char* action;
  cudaStream_t stream;
  dim3 grid;
  std::uint32_t threads = kThreads;
  std::size_t shared_bytes = 0;

  template <class... Parameters, class... Arguments>
  void operator()(void (*kernel)(Parameters...), Arguments... arguments) const {
    if (grid.x == 0 || grid.y == 0) return;
    const KernelTimer timer(action, stream);
    kernel<<<grid, threads, shared_bytes, stream>>>(arguments...);
    check(cudaGetLastError(), action);
  }
};

// Raises a kernel's limit on shared memory to all that the current device has. The limit belongs to
// the kernel, so a lower one would also bind other trainings in this process.
template <class Kernel>
void allow_all_shared_memory(Kernel kernel) {
  int device = 0;
  int bytes = 0;
  check(cudaGetDevice(&device), "name the device");
  check(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
        "read the size of shared memory");
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
        "reserve shared memory");
}

__device__ inline std::uint32_t thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline std::uint32_t thread_count() { return gridDim.x * blockDim.x; }

// How many of some lanes come before this thread's.
__device__ inline std::uint32_t lanes_before(std::uint32_t lanes) {
  return __popc(lanes & ((1U << threadIdx.x % kWarp) - 1));
}

__device__ inline void add_global(std::int64_t* sum, std::int64_t value) {
  atomicAdd(reinterpret_cast<unsigned long long*>(sum), static_cast<unsigned long long>(value));
}

// A 64-bit sum in shared memory, as two words `stride` apart. Only 32-bit atomics are fast there.
// The one add that wraps the low word around sees it, and carries.
__device__ inline void add_shared(std::uint32_t* sum, std::uint32_t stride, std::int64_t value) {
  const auto low = static_cast<std::uint32_t>(value);
  const std::uint32_t carry = atomicAdd(sum, low) > ~low ? 1 : 0;
  atomicAdd(sum + stride, static_cast<std::uint32_t>(value >> 32) + carry);
}

// Leaves zero behind. An exchange takes one pass over the banks, where a load and a store take two.
__device__ inline std::int64_t take_shared(std::uint32_t* sum, std::uint32_t stride) {
  const std::uint32_t low = atomicExch(sum, 0);
  return static_cast<std::int64_t>(std::uint64_t{atomicExch(sum + stride, 0)} << 32 | low);
}

// For a grid of one block. Fills `starts` with the `count` + 1 running totals of `size_of(i)`. Only
// the device knows how many rows a node has, so this is how later kernels share out the work.
template <class SizeOf>
__device__ void write_starts(std::uint32_t* starts, std::uint32_t count, SizeOf size_of) {
  using Scan = cub::BlockScan<std::uint32_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage storage;
  std::uint32_t before = 0;
  for (std::uint32_t first = 0; first <= count; first += kThreads) {
    const std::uint32_t i = first + threadIdx.x;
    std::uint32_t start = i < count ? size_of(i) : 0;
    std::uint32_t total = 0;
    Scan(storage).ExclusiveSum(start, start, total);
    if (i <= count) starts[i] = before + start;
    before += total;
    __syncthreads();
  }
}

}  // namespace treering::gpu
