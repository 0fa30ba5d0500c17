#include <cub/block/block_reduce.cuh>

#include "base/cell_hash.h"
#include "gpu/kernels/common.cuh"
#include "gpu/kernels/inspection.h"

namespace treering::gpu {
namespace {

constexpr std::uint32_t kLoadsInFlight = 4;

// At least one thread for each column.
std::uint32_t blocks_to_inspect(const Cells& cells) {
  if (cells.rows == 0) return 0;
  return larger(blocks_to_reduce(cells.rows * cells.columns), blocks_for(cells.columns));
}

// A thread keeps to one column, and its neighbours take the next cells, so loads are coalesced.
__device__ std::uint32_t own_column(const Cells& cells) { return thread_index() % cells.columns; }

// Calls `visit(row, value)` for this thread's cells.
template <class Visit>
__device__ void for_own_cells(const Cells& cells, Visit visit) {
  const std::size_t step = thread_count() / cells.columns;
  const std::size_t first = thread_index() / cells.columns;
  if (first >= step) return;
  const std::uint32_t column = own_column(cells);
  for (std::size_t row = first; row < cells.rows; row += kLoadsInFlight * step) {
    float values[kLoadsInFlight];
#pragma unroll
    for (std::uint32_t i = 0; i < kLoadsInFlight; ++i) {
      const std::size_t at = row + i * step;
      const bool exists = at < cells.rows && cells.values != nullptr;
      values[i] = exists ? cells.values[at * cells.row_stride + column] : 1;
    }
#pragma unroll
    for (std::uint32_t i = 0; i < kLoadsInFlight; ++i) {
      if (row + i * step < cells.rows) visit(row + i * step, values[i]);
    }
  }
}

__global__ void summarise_cells(Cells cells, ValueSummary* summaries) {
  ValueSummary own;
  for_own_cells(cells, [&](std::size_t /*row*/, float value) { own.add(value); });
  // The first thread of the block that has a column combines the summaries of all that have it.
  __shared__ std::uint32_t words[3][kThreads];
  words[0][threadIdx.x] = own.lowest_key_inverted;
  words[1][threadIdx.x] = own.highest_key;
  words[2][threadIdx.x] = own.flags;
  __syncthreads();
  if (threadIdx.x >= cells.columns) return;
  for (std::uint32_t i = threadIdx.x + cells.columns; i < kThreads; i += cells.columns) {
    own.add({words[0][i], words[1][i], words[2][i]});
  }
  ValueSummary& total = summaries[own_column(cells)];
  atomicMax(&total.lowest_key_inverted, own.lowest_key_inverted);
  atomicMax(&total.highest_key, own.highest_key);
  atomicOr(&total.flags, own.flags);
}

__global__ void mark_cells(Cells cells, float lowest, const std::size_t* starts,
                           std::uint8_t* seen) {
  const std::size_t start = starts[own_column(cells)];
  const auto count = static_cast<float>(starts[own_column(cells) + 1] - start);
  if (count == 0) return;
  // Threads may race, but all write the same value. Most find it there, and do not write.
  for_own_cells(cells, [&](std::size_t /*row*/, float value) {
    const float code = value - lowest;
    if (!(code >= 0 && code < count)) return;
    std::uint8_t& flag = seen[start + static_cast<std::uint32_t>(code)];
    if (flag == 0) flag = 1;
  });
}

__global__ void add_hashes(Cells cells, std::uint64_t first_row, std::uint32_t first_column,
                           std::uint64_t* total) {
  const std::uint32_t column = first_column + own_column(cells);
  std::uint64_t sum = 0;
  for_own_cells(cells, [&](std::size_t row, float value) {
    if (!isnan(value)) sum += hash_cell(hash_row(first_row + row), column, value + 0.0F);
  });
  sum = cub::BlockReduce<std::uint64_t, kThreads>().Sum(sum);
  if (threadIdx.x == 0) atomicAdd(reinterpret_cast<unsigned long long*>(total), sum);
}

}  // namespace

void summarise_columns(cudaStream_t stream, const Cells& cells, ValueSummary* summaries) {
  Launch{"check values", stream, blocks_to_inspect(cells)}(summarise_cells, cells, summaries);
}

void mark_codes(cudaStream_t stream, const Cells& cells, float lowest, const std::size_t* starts,
                std::uint8_t* seen) {
  Launch{"find codes", stream, blocks_to_inspect(cells)}(mark_cells, cells, lowest, starts, seen);
}

void hash_cells(cudaStream_t stream, const Cells& cells, std::uint64_t first_row,
                std::uint32_t first_column, std::uint64_t* sum) {
  Launch{"hash values", stream, blocks_to_inspect(cells)}(add_hashes, cells, first_row,
                                                          first_column, sum);
}

}  // namespace treering::gpu
