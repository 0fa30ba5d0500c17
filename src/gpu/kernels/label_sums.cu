#include <cub/block/block_reduce.cuh>

#include "gpu/kernels/common.cuh"
#include "gpu/kernels/exact_sums.cuh"
#include "gpu/kernels/label_sums.h"

namespace treering::gpu {
namespace {

// In both kernels, blockIdx.x chooses the sum, and the blocks along y share the rows.
__device__ std::uint32_t first_own_row() { return blockIdx.y * kThreads + threadIdx.x; }
__device__ std::uint32_t row_step() { return gridDim.y * kThreads; }

__global__ void add_label_terms(LabelTerms terms, Labels labels, std::int64_t* limbs) {
  __shared__ BlockExactSum sum;
  sum.clear();
  const std::size_t output = blockIdx.x / terms.sums_per_output();
  for (std::uint32_t row = first_own_row(); row < labels.values.rows; row += row_step()) {
    terms.visit(labels, row, output, [&](std::size_t index, double term) {
      if (index == blockIdx.x && term != 0) sum.add(term);
    });
  }
  sum.add_to(limbs + std::size_t{blockIdx.x} * BlockExactSum::kLimbs);
}

__global__ void add_weights_below(const std::uint32_t* keys, double scale, Labels labels,
                                  std::int64_t* sums) {
  const std::uint32_t key = keys[blockIdx.x];
  std::int64_t sum = 0;
  for (std::uint32_t row = first_own_row(); row < labels.values.rows; row += row_step()) {
    if (order_key(labels.values.data[row]) < key)
      sum += to_fixed_positive(labels.weight(row) * scale);
  }
  sum = cub::BlockReduce<std::int64_t, kThreads>().Sum(sum);
  if (threadIdx.x == 0) add_global(&sums[blockIdx.x], sum);
}

dim3 grid_for(std::size_t sums, const Labels& labels) {
  return {static_cast<std::uint32_t>(sums), blocks_to_reduce(labels.values.rows)};
}

}  // namespace

void sum_label_terms(cudaStream_t stream, const LabelTerms& terms, const Labels& labels,
                     std::int64_t* limbs) {
  Launch{"sum labels", stream, grid_for(terms.sums(), labels)}(add_label_terms, terms, labels,
                                                               limbs);
}

void weigh_labels_below(cudaStream_t stream, const std::uint32_t* keys, std::uint32_t count,
                        double scale, const Labels& labels, std::int64_t* sums) {
  Launch{"weigh labels", stream, grid_for(count, labels)}(add_weights_below, keys, scale, labels,
                                                          sums);
}

}  // namespace treering::gpu
