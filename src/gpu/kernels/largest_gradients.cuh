#pragma once

#include <cub/block/block_reduce.cuh>

#include "gpu/kernels/common.cuh"
#include "learn/objectives/gradients.h"

namespace treering::gpu {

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
