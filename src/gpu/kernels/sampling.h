#pragma once

#include "gpu/kernels/check.h"
#include "gpu/kernels/views.h"
#include "learn/gradients.h"

namespace treering::gpu {

// Where a GPU's rows lie among all workers' rows, run by run.
struct RowPlaces {
  const std::uint32_t* first_local = nullptr;
  const std::uint64_t* first_global = nullptr;
  std::uint32_t runs = 0;
};

std::size_t scratch_to_sample(std::uint32_t rows);

// Fills the root's list and range.
void draw_sample(cudaStream_t stream, const RowSample& sample, const RowPlaces& places,
                 const RowLists& lists, std::byte* scratch, std::size_t scratch_bytes);

}  // namespace treering::gpu
