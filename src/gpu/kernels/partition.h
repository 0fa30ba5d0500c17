#pragma once

#include "gpu/kernels/check.h"
#include "gpu/kernels/views.h"

namespace treering::gpu {

struct Move {
  NodeRows parent;
  std::uint32_t left = 0;
  std::uint32_t right = 0;
  Condition condition;
};

struct Moves {
  const Move* moves = nullptr;
  std::uint32_t count = 0;
  const std::uint32_t* categories = nullptr;
  std::uint32_t* starts = nullptr;  // scratch for `count` + 1
};

// Gives the children their rows, in no fixed order. Sums of integers do not depend on it.
void partition(cudaStream_t stream, const BinnedRows& rows, const RowLists& lists,
               const Moves& moves);

}  // namespace treering::gpu
