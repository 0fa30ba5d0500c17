#pragma once

#include <cstddef>

#include "gpu/kernels/check.h"
#include "model/objective.h"

namespace treering::gpu {

// Row-major, unlike Scores.
struct ScoreRows {
  const float* values = nullptr;
  std::size_t rows = 0;
  std::size_t width = 1;
};

// With `with_complement`, the width is 1, and each row of `out` is 1 - p and then p.
void link_rows(cudaStream_t stream, const ScoreRows& scores, LinkFunction link,
               bool with_complement, float* out);

// Copies one of `classes`, which have `bytes` each, for each row. A row of several scores takes the
// class of its highest. A row of one takes class 1 if it is above the threshold, and else class 0.
void pick_classes(cudaStream_t stream, const ScoreRows& scores, float threshold,
                  const void* classes, std::size_t bytes, void* out);

}  // namespace treering::gpu
