#include "gpu/kernels/binning.h"
#include "gpu/kernels/common.cuh"

namespace treering::gpu {
namespace {

constexpr std::uint32_t kColumnsPerThread = 8;  // their raw values fill a memory sector

// It gives one of the column's codes also for a value that the caller has changed since the cuts
// were found.
__device__ std::uint32_t find_bin(const Layout& layout, const Column& column, float value) {
  if (is_nan(value)) return column.codes() - 1;
  if (column.categorical) return smaller(static_cast<std::uint32_t>(value), column.bins - 1);
  return count_up_to(layout.cuts + column.first_cut, column.bins - 1, value);
}

// The lanes of a warp search the same column's cuts, and write neighbouring cells.
__global__ void write_cells(RowsToBin rows) {
  const std::uint32_t groups = blocks_for(rows.column_count, kColumnsPerThread);
  const std::uint32_t row = blockIdx.x / groups * kThreads + threadIdx.x;
  if (row >= rows.raw.count) return;
  const std::uint32_t first = blockIdx.x % groups * kColumnsPerThread;
  for (std::uint32_t i = first; i < smaller(first + kColumnsPerThread, rows.column_count); ++i) {
    const Column column = rows.layout.columns[rows.columns[i]];
    const ColumnPlace place = rows.layout.places[rows.columns[i]];
    const std::uint32_t bin = find_bin(rows.layout, column, rows.raw.value(row, column.feature));
    std::uint8_t* const cell =
        rows.layout.cells + place.offset + std::size_t{rows.first_row + row} * place.row_bytes;
    if (place.two_bytes) {
      *reinterpret_cast<std::uint16_t*>(cell) = static_cast<std::uint16_t>(bin);
    } else {
      *cell = static_cast<std::uint8_t>(bin);
    }
  }
}

// A thread for each row of a panel. The grid is panels of rows by trees.
template <class Cell, std::uint32_t kWidth>
__global__ void transpose_cells(Layout layout, Panels panels) {
  constexpr std::uint32_t kCellsInWord = 4 / sizeof(Cell);
  const std::uint32_t blocks = blocks_for(panels.rows);
  const std::uint32_t panel = blockIdx.x / blocks;
  const std::uint32_t row = blockIdx.x % blocks * kThreads + threadIdx.x;
  __shared__ const Cell* sources[kWidth];
  if (threadIdx.x < kWidth) {
    const std::uint32_t column = panels.columns_of(blockIdx.y, panel)[threadIdx.x].column;
    sources[threadIdx.x] =
        column == kNone
            ? nullptr
            : reinterpret_cast<const Cell*>(layout.cells + layout.places[column].offset);
  }
  __syncthreads();
  if (row >= panels.rows) return;
  PanelRow<Cell, kWidth> out{};
#pragma unroll
  for (std::uint32_t i = 0; i < kWidth; ++i) {
    const std::uint32_t bin = sources[i] == nullptr ? 0 : __ldg(sources[i] + row);
    out.words[i / kCellsInWord] |= bin << (i % kCellsInWord * 8 * sizeof(Cell));
  }
  reinterpret_cast<PanelRow<Cell, kWidth>*>(panels.cells_of(blockIdx.y, panel))[row] = out;
}

// A whole warp calls `visit(index in the row, slot, bin)` for the entries of one row. Returns their
// number.
template <class Visit>
__device__ std::uint32_t for_each_entry(const RowsToBin& rows, std::uint32_t row, Visit visit) {
  const RawRows& raw = rows.raw;
  const std::uint32_t lane = threadIdx.x % kWarp;
  const std::uint64_t begin = raw.sparse() ? raw.starts[row] : 0;
  const std::uint64_t end = raw.sparse() ? raw.starts[row + 1] : rows.column_count;
  std::uint32_t count = 0;
  for (std::uint64_t first = begin; first < end; first += kWarp) {
    std::uint32_t index = kNone;
    float value = kMissing;
    if (const std::uint64_t i = first + lane; i < end && raw.sparse()) {
      index = rows.layout.column_of_feature[raw.entries[i].feature];
      value = raw.entries[i].value;
    } else if (i < end) {
      index = rows.columns[i];
      value = raw.value(row, rows.layout.columns[index].feature);
    }
    const bool present = index != kNone && !is_nan(value) && rows.layout.places[index].has_entries;
    const std::uint32_t lanes = __ballot_sync(kAllLanes, present);
    if (present) {
      const Column column = rows.layout.columns[index];
      const std::uint32_t bin = find_bin(rows.layout, column, value);
      visit(count + lanes_before(lanes), column.first_slot + bin, bin);
    }
    count += __popc(lanes);
  }
  return count;
}

__device__ std::uint32_t row_of_warp() { return blockIdx.x * kWarps + threadIdx.x / kWarp; }

__global__ void count_entries(RowsToBin rows, std::uint64_t* row_counts,
                              std::uint32_t* slot_counts) {
  const std::uint32_t row = row_of_warp();
  if (row >= rows.raw.count) return;
  const std::uint32_t count = for_each_entry(
      rows, row,
      [&](std::uint32_t, std::uint32_t slot, std::uint32_t) { atomicAdd(slot_counts + slot, 1); });
  if (threadIdx.x % kWarp == 0) row_counts[rows.first_row + row] = count;
}

__global__ void write_entries(RowsToBin rows, SparseBins out, const std::uint32_t* entry_of_slot,
                              std::uint32_t* slot_counts) {
  const std::uint32_t row = row_of_warp();
  if (row >= rows.raw.count) return;
  const std::uint64_t first = out.row_starts[rows.first_row + row];
  const std::uint64_t end = out.row_starts[rows.first_row + row + 1];
  for_each_entry(rows, row, [&](std::uint32_t index, std::uint32_t slot, std::uint32_t bin) {
    const std::uint64_t at = out.slot_starts[slot + 1] - atomicSub(slot_counts + slot, 1);
    // There is room, unless the caller has changed the values since they were counted.
    if (first + index >= end || at < out.slot_starts[slot] || at >= out.slot_starts[slot + 1])
      return;
    out.entries[first + index] = entry_of_slot[slot];
    out.rows[at] = rows.first_row + row;
    out.bins[at] = static_cast<std::uint16_t>(bin);
  });
}

}  // namespace

void bin_dense(cudaStream_t stream, const RowsToBin& rows) {
  Launch{"bin dense columns", stream,
         blocks_for(rows.raw.count) * blocks_for(rows.column_count, kColumnsPerThread)}(write_cells,
                                                                                        rows);
}

void gather_panels(cudaStream_t stream, const Layout& layout, const Panels& panels,
                   std::uint32_t trees) {
  with_shape(panels, [&]<class Cell, std::uint32_t kWidth>() {
    Launch{"gather columns", stream, {blocks_for(panels.rows) * panels.count, trees}}(
        transpose_cells<Cell, kWidth>, layout, panels);
  });
}

void count_sparse(cudaStream_t stream, const RowsToBin& rows, std::uint64_t* row_counts,
                  std::uint32_t* slot_counts) {
  Launch{"count sparse entries", stream, blocks_for(rows.raw.count, kWarps)}(
      count_entries, rows, row_counts, slot_counts);
}

void bin_sparse(cudaStream_t stream, const RowsToBin& rows, const SparseBins& out,
                const std::uint32_t* entry_of_slot, std::uint32_t* slot_counts) {
  Launch{"bin sparse columns", stream, blocks_for(rows.raw.count, kWarps)}(
      write_entries, rows, out, entry_of_slot, slot_counts);
}

}  // namespace treering::gpu
