#pragma once

#include "gpu/kernels/growing_trees.h"

namespace treering::gpu {

// The products are exact, unless they are so small that they round to 0 either way.
__device__ inline GradientSum to_fixed_point(const FloatScale& scale, GradientPair pair) {
  const float hessian = pair.hessian * scale.hessian[0] * scale.hessian[1];
  return {__float2ll_rn(pair.gradient * scale.gradient[0] * scale.gradient[1]),
          __float2ll_rn(pair.hessian > 0 ? larger(hessian, 1.0F) : 0)};
}

}  // namespace treering::gpu
