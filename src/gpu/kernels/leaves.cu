#include "gpu/kernels/descent.cuh"
#include "gpu/kernels/gradient_sums.cuh"
#include "gpu/kernels/leaves.h"

namespace treering::gpu {
namespace {

// A thread has the rows `first`, `first` + kThreads and so on.
struct OwnRows {
  std::uint32_t first;
  std::uint32_t rest;  // the rows from `first` to the end of the set

  __device__ explicit OwnRows(std::uint32_t rows)
      : first(blockIdx.x * kThreads * kRowsInFlight + threadIdx.x),
        rest(rows - smaller(first, rows)) {}

  __device__ bool has(std::uint32_t i) const { return i * kThreads < rest; }

  __device__ void load(const float* values, float otherwise, float (&out)[kRowsInFlight]) const {
#pragma unroll
    for (std::uint32_t i = 0; i < kRowsInFlight; ++i)
      out[i] = values != nullptr && has(i) ? (values + first)[i * kThreads] : otherwise;
  }
};

// Leaves the new margins in `margins` too.
template <class Position, bool kMixed>
__device__ void add_own_leaves(const NodeRows& rows, const Leaves& leaves, OwnRows own,
                               float (&margins)[kRowsInFlight]) {
  float* const stored = leaves.margins.output(blockIdx.y);
  std::uint32_t nodes[kRowsInFlight];
  load_positions<Position>(rows, own.first, nodes);
  own.load(stored, 0, margins);
  if (leaves.after_splits) descend<kMixed>(rows, own.first, nodes);
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsInFlight; ++i) {
    margins[i] += __ldg(leaves.values + rows.index(blockIdx.y, nodes[i]));
    if (own.has(i)) (stored + own.first)[i * kThreads] = margins[i];
  }
}

template <class Position, bool kMixed>
__global__ void __launch_bounds__(kThreads, 2) add_to_margins(NodeRows rows, Leaves leaves) {
  float margins[kRowsInFlight];
  add_own_leaves<Position, kMixed>(rows, leaves, OwnRows(rows.rows), margins);
}

template <class Position, bool kMixed, Form kForm>
__global__ void __launch_bounds__(kThreads, kMixed ? 2 : 3)
    add_and_find_gradients(NodeRows rows, Leaves leaves, NextGradients next) {
  const std::uint32_t output = blockIdx.y;
  const OwnRows own(rows.rows);
  float labels[kRowsInFlight];
  float margins[kRowsInFlight];
  float weights[kRowsInFlight];
  own.load(next.labels.of(output), 0, labels);
  add_own_leaves<Position, kMixed>(rows, leaves, own, margins);
  own.load(next.labels.weights, 1, weights);

  const FloatScale scale(next.scales[output]);
  LargestGradients sizes;
  GradientSum sum;
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsInFlight; ++i) {
    if (!own.has(i)) break;
    const GradientPair pair =
        linked_gradient<kForm>(next.loss, {margins[i], labels[i], 0, output}, weights[i]);
    (next.out.output(output) + own.first)[i * kThreads] = pair;
    sizes.add(pair);
    sum += to_fixed_point(scale, pair);
  }
  sizes.raise(next.largest[output]);
  add_over_block(next.totals[output].sum, sum);
  if (own.first == 0) next.totals[output].scale = next.scales[output];
}

}  // namespace

void add_leaves(cudaStream_t stream, const NodeRows& rows, const Leaves& leaves,
                const std::optional<NextGradients>& next) {
  const dim3 grid{blocks_for(rows.rows, kThreads * kRowsInFlight), rows.trees};
  if (next) {
    check(cudaMemsetAsync(next->largest, 0, rows.trees * sizeof(GradientPair), stream),
          "clear sums");
    check(cudaMemsetAsync(next->totals, 0, rows.trees * sizeof(EarlyTotal), stream), "clear sums");
  }
  with_types(rows, [&]<class Position, class Mixed>(Position, Mixed) {
    if (!next)
      return Launch{"add leaves", stream, grid}(add_to_margins<Position, Mixed::value>, rows,
                                                leaves);
    Launch{"add leaves and compute gradients", stream, grid}(
        form_of(next->loss.objective) == Form::kLogistic
            ? add_and_find_gradients<Position, Mixed::value, Form::kLogistic>
            : add_and_find_gradients<Position, Mixed::value, Form::kSquared>,
        rows, leaves, *next);
  });
}

}  // namespace treering::gpu
