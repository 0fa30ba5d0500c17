#pragma once

#include "data/column.h"
#include "gpu/kernels/check.h"
#include "gpu/kernels/views.h"

namespace treering::gpu {

// A BinLayout in device memory.
struct Layout {
  const Column* columns = nullptr;
  const float* cuts = nullptr;
  const std::uint32_t* column_of_feature = nullptr;
  std::uint32_t column_count = 0;
  std::uint32_t slots = 0;
};

// Writes the rows of `out` from `first_row` on. Its `starts` must be there already.
void bin_rows(cudaStream_t stream, const RawRows& raw, const Layout& layout, const BinnedRows& out,
              std::uint32_t first_row);

}  // namespace treering::gpu
