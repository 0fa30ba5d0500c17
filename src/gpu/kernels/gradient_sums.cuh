#pragma once

// Reductions over gradients: their sums in fixed point, and their largest magnitudes.

#include <cub/block/block_reduce.cuh>

#include "gpu/kernels/common.cuh"
#include "gpu/kernels/growing_trees.h"
#include "learn/objectives/gradients.h"

namespace treering::gpu {

// The products are exact, unless they are so small that they round to 0 either way.
__device__ inline GradientSum to_fixed_point(const FloatScale& scale, GradientPair pair) {
  const float hessian = pair.hessian * scale.hessian[0] * scale.hessian[1];
  return {__float2ll_rn(pair.gradient * scale.gradient[0] * scale.gradient[1]),
          __float2ll_rn(pair.hessian > 0 ? larger(hessian, 1.0F) : 0)};
}

__device__ inline void add_global(GradientSum& sum, GradientSum value) {
  add_global(&sum.gradient, value.gradient);
  add_global(&sum.hessian, value.hessian);
}

// All kThreads threads of a block call it, once.
__device__ inline void add_over_block(GradientSum& total, GradientSum own) {
  const GradientSum all = cub::BlockReduce<GradientSum, kThreads>().Sum(own);
  if (threadIdx.x == 0) add_global(total, all);
}

// The largest magnitudes that one thread has seen, with NaN as infinity.
class LargestGradients {
 public:
  __device__ void add(GradientPair pair) {
    bits_ = join(bits_, {bits_of(pair.gradient), bits_of(pair.hessian)});
  }

  // All kThreads threads of a block call it, once. `largest` must have started at 0.
  __device__ void raise(GradientPair& largest) const {
    const int2 all =
        cub::BlockReduce<int2, kThreads>().Reduce(bits_, [](int2 a, int2 b) { return join(a, b); });
    if (threadIdx.x != 0) return;
    atomicMax(reinterpret_cast<int*>(&largest.gradient), all.x);
    atomicMax(reinterpret_cast<int*>(&largest.hessian), all.y);
  }

 private:
  // In a form that atomicMax can take.
  __device__ static int bits_of(float x) {
    return magnitude_bits(from_magnitude_bits(magnitude_bits(x)));
  }
  __device__ static int2 join(int2 a, int2 b) { return {larger(a.x, b.x), larger(a.y, b.y)}; }

  int2 bits_{};
};

}  // namespace treering::gpu
