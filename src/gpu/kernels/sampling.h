#pragma once

#include "gpu/kernels/check.h"
#include "gpu/kernels/growing_trees.h"

namespace treering::gpu {

// Where a GPU's rows lie among all workers' rows, run by run.
struct RowPlaces {
  const std::uint32_t* first_local = nullptr;
  const std::uint64_t* first_global = nullptr;
  std::uint32_t runs = 0;
};

void draw_sample(cudaStream_t stream, const RowSample& sample, const RowPlaces& places,
                 std::uint32_t rows, const SampledRows& out);

}  // namespace treering::gpu
