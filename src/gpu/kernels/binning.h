#pragma once

#include "gpu/kernels/bins.h"
#include "gpu/kernels/check.h"
#include "gpu/kernels/views.h"

namespace treering::gpu {

// Some of a shard's rows, and the columns to bin.
struct RowsToBin {
  RawRows raw;
  std::uint32_t first_row = 0;  // in the shard
  Layout layout;
  const std::uint32_t* columns = nullptr;  // indices in the layout
  std::uint32_t column_count = 0;
};

// Writes each cell to its column's place.
void bin_dense(cudaStream_t stream, const RowsToBin& rows);

// Fills the panels of `trees` trees from the column-major copy.
void gather_panels(cudaStream_t stream, const Layout& layout, const Panels& panels,
                   std::uint32_t trees);

// Sparse columns take two passes. The first writes each row's number of entries, and adds to each
// slot's.
void count_sparse(cudaStream_t stream, const RowsToBin& rows, std::uint64_t* row_counts,
                  std::uint32_t* slot_counts);

// The second counts the slots' entries down to 0 again. `entry_of_slot` is as in SparseBins.
void bin_sparse(cudaStream_t stream, const RowsToBin& rows, const SparseBins& out,
                const std::uint32_t* entry_of_slot, std::uint32_t* slot_counts);

}  // namespace treering::gpu
