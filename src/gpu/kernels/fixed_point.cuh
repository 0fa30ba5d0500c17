#pragma once

#include <cub/block/block_reduce.cuh>

#include "gpu/kernels/common.cuh"
#include "gpu/kernels/growing_trees.h"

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

}  // namespace treering::gpu
