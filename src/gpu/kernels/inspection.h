#pragma once

// Passes that read dense float32 rows and leave a few numbers. Each adds to a result that the
// caller has cleared.

#include <cstddef>
#include <cstdint>

#include "base/value_summary.h"
#include "gpu/kernels/check.h"

namespace treering::gpu {

// Some neighbouring columns of row-major values.
struct Cells {
  const float* values = nullptr;
  std::size_t rows = 0;
  std::uint32_t columns = 1;
  std::uint32_t row_stride = 1;
};

// One summary for each column.
void summarise_columns(cudaStream_t stream, const Cells& cells, ValueSummary* summaries);

// Sets `seen[starts[column] + value - lowest]` to 1, for each whole number that falls before
// `starts[column + 1]`.
void mark_codes(cudaStream_t stream, const Cells& cells, float lowest, const std::size_t* starts,
                std::uint8_t* seen);

// The sum of `hash_cell` over the values that are present. Null values are all 1.
void hash_cells(cudaStream_t stream, const Cells& cells, std::uint64_t first_row,
                std::uint32_t first_column, std::uint64_t* sum);

}  // namespace treering::gpu
