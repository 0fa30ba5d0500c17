#include "gpu/kernels/binning.h"
#include "gpu/kernels/common.cuh"

namespace treering::gpu {
namespace {

__device__ std::uint32_t find_bin(const Layout& layout, const Column& column, float value) {
  if (is_nan(value)) return column.bins;
  if (column.categorical) return static_cast<std::uint32_t>(value);
  return count_up_to(layout.cuts + column.first_cut, column.bins - 1, value);
}

// A warp for each row, and a lane for each column of a panel.
__global__ void bin_dense(RawRows raw, Layout layout, BinnedRows out, std::uint32_t first_row) {
  const std::uint32_t row = blockIdx.x * (kThreads / kWarp) + threadIdx.x / kWarp;
  const std::uint32_t lane = threadIdx.x % kWarp;
  if (row >= raw.count) return;
  for (std::uint32_t panel = 0; panel < out.panel_count(); ++panel) {
    std::uint32_t bin = 0;
    if (const std::uint32_t index = panel * kPanelColumns + lane; index < out.dense_columns) {
      const Column& column = layout.columns[index];
      bin = find_bin(layout, column, raw.value(row, column.feature));
    }
    out.row_of_panel(panel, first_row + row)[lane] = static_cast<std::uint8_t>(bin);
  }
}

// Sparse columns lie in the order of their features, so the slots come out ascending.
__global__ void bin_sparse(RawRows raw, Layout layout, BinnedRows out, std::uint32_t first_row) {
  const std::uint32_t row = thread_index();
  if (row >= raw.count) return;
  std::uint32_t* next = out.slots + out.starts[first_row + row];
  const auto add = [&](std::uint32_t index, float value) {
    if (index < out.dense_columns || index >= layout.column_count || is_nan(value)) return;
    const Column& column = layout.columns[index];
    *next++ = column.first_slot + find_bin(layout, column, value);
  };
  if (raw.sparse()) {
    for (std::uint64_t i = raw.starts[row]; i < raw.starts[row + 1]; ++i) {
      add(layout.column_of_feature[raw.entries[i].feature], raw.entries[i].value);
    }
    return;
  }
  for (std::uint32_t index = out.dense_columns; index < layout.column_count; ++index) {
    add(index, raw.value(row, layout.columns[index].feature));
  }
}

}  // namespace

void bin_rows(cudaStream_t stream, const RawRows& raw, const Layout& layout, const BinnedRows& out,
              std::uint32_t first_row) {
  if (out.dense_columns > 0) {
    Launch{"bin dense columns", stream, blocks_for(raw.count, kThreads / kWarp)}(
        bin_dense, raw, layout, out, first_row);
  }
  if (out.dense_columns < layout.column_count) {
    Launch{"bin sparse columns", stream, blocks_for(raw.count)}(bin_sparse, raw, layout, out,
                                                                first_row);
  }
}

}  // namespace treering::gpu
