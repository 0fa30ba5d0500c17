#pragma once

#include <cstdint>
#include <tuple>

#include "base/fixed_point.h"
#include "gpu/kernels/common.cuh"

namespace treering::gpu {

// An ExactSum in shared memory, for a block of kThreads. All its threads call `clear`, then `add`
// as often as they like, and then `add_to`.
struct BlockExactSum {
  static constexpr std::uint32_t kLimbs = std::tuple_size_v<ExactSum::Limbs>;

  // Nearly all values add to the same few limbs, so each lane has its own copy.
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

  // `limbs` are those of an ExactSum in global memory.
  __device__ void add_to(std::int64_t* limbs) {
    __syncthreads();
    if (threadIdx.x >= kLimbs) return;
    std::int64_t sum = 0;
    for (std::uint32_t i = 0; i < kWarp; ++i) {
      sum += take_shared(&words[threadIdx.x][0][(threadIdx.x + i) % kWarp], kWarp);
    }
    if (sum != 0) add_global(&limbs[threadIdx.x], sum);
  }
};

}  // namespace treering::gpu
