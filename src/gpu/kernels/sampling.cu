#include "gpu/kernels/common.cuh"
#include "gpu/kernels/sampling.h"

namespace treering::gpu {
namespace {

constexpr std::uint32_t kRowsPerThread = 8;

// A warp takes consecutive rows, and a block claims room in the list with one atomic.
__global__ void __launch_bounds__(kThreads)
    sample_rows(RowSample sample, RowPlaces places, std::uint32_t rows, SampledRows out) {
  const std::uint32_t lane = threadIdx.x % kWarp;
  const std::uint32_t first = (thread_index() - lane) * kRowsPerThread + lane;
  std::uint32_t taken[kRowsPerThread];
  std::uint32_t count = 0;
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsPerThread; ++i) {
    const std::uint32_t row = first + i * kWarp;
    const std::uint32_t run = count_up_to(places.first_local, places.runs, row) - 1;
    taken[i] = __ballot_sync(kAllLanes, row < rows && sample.has(places.first_global[run] +
                                                                 (row - places.first_local[run])));
    if (lane == 0 && row < rows) out.bits[row / kWarp] = taken[i];
    count += __popc(taken[i]);
  }

  std::uint32_t at = 0;
  std::uint32_t total = 0;
  cub::BlockScan<std::uint32_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>().ExclusiveSum(
      lane == kWarp - 1 ? count : 0, at, total);
  __shared__ std::uint32_t room;
  if (threadIdx.x == 0) room = atomicAdd(out.count, total);
  __syncthreads();
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsPerThread; ++i) {
    if ((taken[i] >> lane & 1) != 0)
      out.list[room + at + lanes_before(taken[i])] = first + i * kWarp;
    at += __popc(taken[i]);
  }
}

}  // namespace

void draw_sample(cudaStream_t stream, const RowSample& sample, const RowPlaces& places,
                 std::uint32_t rows, const SampledRows& out) {
  check(cudaMemsetAsync(out.count, 0, sizeof(*out.count), stream), "clear a count");
  Launch{"sample rows", stream, blocks_for(rows, kThreads * kRowsPerThread)}(sample_rows, sample,
                                                                             places, rows, out);
}

}  // namespace treering::gpu
