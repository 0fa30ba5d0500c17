#pragma once

// Kernels that set the rows' margins, and compute and sum their gradients.

#include "gpu/kernels/check.h"
#include "gpu/kernels/growing_trees.h"
#include "learn/objectives/gradients.h"
#include "learn/objectives/row_gradient.h"

namespace treering::gpu {

void fill_margins(cudaStream_t stream, Scores<float> margins, const float* base_margins);

// The gradient from a row's margin, or from its prediction if the link is softmax.
template <Form kForm>
constexpr GradientPair linked_gradient(const Loss& loss, LossRow row, float weight) {
  if (gradient_link(kForm) == LinkFunction::kSigmoid) row.value = sigmoid(row.value);
  return row_gradient(kForm, loss, row, weight);
}

// It applies the link itself, unless that is softmax, so `predictions` are otherwise the margins.
// Also writes each output's largest magnitudes, which are infinite if any value is not finite.
void compute_gradients(cudaStream_t stream, const Loss& loss, Scores<const float> predictions,
                       Labels labels, Scores<GradientPair> out, GradientPair* largest);

// The same from a custom objective's values, which lie output by output.
void join_gradients(cudaStream_t stream, const float* gradients, const float* hessians,
                    Scores<GradientPair> out, GradientPair* largest);

// Each output's `fixed_point_scale` for so many rows. `copy`, if given, also gets `largest`.
void choose_scales(cudaStream_t stream, const GradientPair* largest, std::uint32_t outputs,
                   std::uint64_t rows, GradientScale* scales, GradientPair* copy);

// The sum of an output's gradients, made before their scale was known, in that of the round before.
// A scale is a power of two, and seldom changes.
struct EarlyTotal {
  GradientScale scale;
  GradientSum sum;
};

// Over the sampled rows, for each output. It reads no rows if `early` is given and has the scale.
void sum_gradients(cudaStream_t stream, Scores<const GradientPair> gradients,
                   const SampledRows& sample, const GradientScale* scales, const EarlyTotal* early,
                   GradientSum* totals);

}  // namespace treering::gpu
