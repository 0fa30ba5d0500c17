#include "gpu/kernels/classes.h"
#include "gpu/kernels/common.cuh"

namespace treering::gpu {
namespace {

__device__ std::size_t own_row() { return std::size_t{blockIdx.x} * kThreads + threadIdx.x; }

__device__ Scores<const float> row_of(const ScoreRows& scores, std::size_t row) {
  return {scores.values + row * scores.width, 1, scores.width, 1};
}

__global__ void link_each_row(ScoreRows scores, LinkFunction link, bool with_complement,
                              float* out) {
  const std::size_t row = own_row();
  if (row >= scores.rows) return;
  float* const own = with_complement ? out + 2 * row + 1 : out + row * scores.width;
  transform(link, row_of(scores, row), {own, 1, scores.width, 1});
  if (with_complement) own[-1] = 1 - *own;
}

template <class Word>
__global__ void pick_for_each_row(ScoreRows scores, float threshold, const void* classes,
                                  void* out) {
  const std::size_t row = own_row();
  if (row >= scores.rows) return;
  const std::size_t code = scores.width > 1                 ? best_output(row_of(scores, row), 0)
                           : scores.values[row] > threshold ? 1
                                                            : 0;
  static_cast<Word*>(out)[row] = static_cast<const Word*>(classes)[code];
}

}  // namespace

void link_rows(cudaStream_t stream, const ScoreRows& scores, LinkFunction link,
               bool with_complement, float* out) {
  Launch{"compute probabilities", stream, blocks_for(scores.rows)}(link_each_row, scores, link,
                                                                   with_complement, out);
}

void pick_classes(cudaStream_t stream, const ScoreRows& scores, float threshold,
                  const void* classes, std::size_t bytes, void* out) {
  const auto kernel = bytes == 1   ? pick_for_each_row<std::uint8_t>
                      : bytes == 2 ? pick_for_each_row<std::uint16_t>
                      : bytes == 4 ? pick_for_each_row<std::uint32_t>
                                   : pick_for_each_row<std::uint64_t>;
  Launch{"pick classes", stream, blocks_for(scores.rows)}(kernel, scores, threshold, classes, out);
}

}  // namespace treering::gpu
