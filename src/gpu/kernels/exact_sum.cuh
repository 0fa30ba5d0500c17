#pragma once

#include "base/fixed_point.h"
#include "gpu/kernels/common.cuh"

namespace treering::gpu {

// One block's part of an ExactSum, in shared memory. All `kThreads` threads call `clear` and
// `add_to`. Nearly all values add to the same few limbs, so each lane has its own copy of them.
struct BlockExactSum {
  static constexpr std::uint32_t kLimbs = std::tuple_size_v<ExactSum::Limbs>;

  std::uint32_t words[kLimbs][2][kWarp];

  __device__ void clear() {
    const std::uint32_t lane = threadIdx.x % kWarp;
    for (std::uint32_t limb = threadIdx.x / kWarp; limb < kLimbs; limb += kThreads / kWarp) {
      words[limb][0][lane] = words[limb][1][lane] = 0;
    }
    __syncthreads();
  }

  __device__ void add(double value) {
    const ExactSum::Term term = ExactSum::term_of(value);
    for (std::uint32_t i = 0; i < term.parts.size(); ++i) {
      add_shared(&words[term.first_limb + i][0][threadIdx.x % kWarp], kWarp, term.parts[i]);
    }
  }

  __device__ void add_to(ExactSum::Limbs* total) {
    __syncthreads();
    if (threadIdx.x >= kLimbs) return;
    std::int64_t sum = 0;
    for (std::uint32_t i = 0; i < kWarp; ++i) {
      sum += take_shared(&words[threadIdx.x][0][(threadIdx.x + i) % kWarp], kWarp);
    }
    if (sum != 0) add_global(&(*total)[threadIdx.x], sum);
  }
};

}  // namespace treering::gpu
