#include <utility>

#include "gpu/kernels/common.cuh"
#include "gpu/kernels/gradient_sums.cuh"
#include "gpu/kernels/gradients.h"

namespace treering::gpu {
namespace {

__global__ void fill_outputs(Scores<float> margins, const float* base_margins) {
  const std::uint32_t row = thread_index();
  if (row < margins.rows) margins.output(blockIdx.y)[row] = base_margins[blockIdx.y];
}

template <Form kForm>
__global__ void row_gradients(Loss loss, Scores<const float> predictions, Labels labels,
                              Scores<GradientPair> out, GradientPair* largest) {
  // The cheap forms wait for memory, and the others for arithmetic.
  constexpr std::uint32_t kRowsInFlight = kForm <= Form::kSoftmax ? 4 : 1;
  const std::uint32_t output = blockIdx.y;
  LargestGradients sizes;
  for (std::uint32_t first = thread_index(); first < out.rows;
       first += kRowsInFlight * thread_count()) {
    LossRow own[kRowsInFlight];
    float weights[kRowsInFlight];
#pragma unroll
    for (std::uint32_t i = 0; i < kRowsInFlight; ++i) {
      const std::size_t row = smaller<std::size_t>(first + i * thread_count(), out.rows - 1);
      own[i] = {predictions.output(output)[row], labels.of(output)[row], labels.upper_bounds()[row],
                output};
      weights[i] = labels.weight(row);
    }
#pragma unroll
    for (std::uint32_t i = 0; i < kRowsInFlight; ++i) {
      if (first + i * thread_count() >= out.rows) break;
      const GradientPair pair = linked_gradient<kForm>(loss, own[i], weights[i]);
      out.output(output)[first + i * thread_count()] = pair;
      sizes.add(pair);
    }
  }
  sizes.raise(largest[output]);
}

__global__ void join_pairs(const float* gradients, const float* hessians, Scores<GradientPair> out,
                           GradientPair* largest) {
  const std::size_t first = blockIdx.y * out.rows;
  LargestGradients sizes;
  for (std::uint32_t row = thread_index(); row < out.rows; row += thread_count())
    sizes.add(out.output(blockIdx.y)[row] = {gradients[first + row], hessians[first + row]});
  sizes.raise(largest[blockIdx.y]);
}

// `fixed_point_scale` halves when the largest magnitude doubles.
__device__ double scale_for(float largest, double scale_of_one) {
  constexpr std::uint64_t kExponent = std::uint64_t{0x7FF} << 52;
  if (largest == 0) return 1;
  return scale_of_one /
         std::bit_cast<double>(std::bit_cast<std::uint64_t>(double{largest}) & kExponent);
}

__global__ void write_scales(const GradientPair* largest, std::uint32_t outputs,
                             double scale_of_one, GradientScale* scales, GradientPair* copy) {
  const std::uint32_t output = thread_index();
  if (output >= outputs) return;
  const GradientPair own = largest[output];
  scales[output] = {scale_for(own.gradient, scale_of_one), scale_for(own.hessian, scale_of_one)};
  if (copy != nullptr) copy[output] = own;
}

__global__ void sum_root(Scores<const GradientPair> gradients, SampledRows sample,
                         const GradientScale* scales, const EarlyTotal* early,
                         GradientSum* totals) {
  const GradientScale wanted = scales[blockIdx.y];
  if (early != nullptr && early[blockIdx.y].scale.gradient == wanted.gradient &&
      early[blockIdx.y].scale.hessian == wanted.hessian) {
    if (thread_index() == 0) totals[blockIdx.y] = early[blockIdx.y].sum;
    return;
  }
  const FloatScale scale(wanted);
  GradientSum sum;
#pragma unroll 4
  for (std::uint32_t row = thread_index(); row < gradients.rows; row += thread_count()) {
    const GradientSum own = to_fixed_point(scale, gradients.output(blockIdx.y)[row]);
    if (sample.has(row)) sum += own;
  }
  add_over_block(totals[blockIdx.y], sum);
}

template <std::size_t... kIndex>
auto gradient_kernel(Form form, std::index_sequence<kIndex...>) {
  return std::array{&row_gradients<static_cast<Form>(kIndex)>...}[static_cast<std::size_t>(form)];
}

dim3 by_output(std::uint32_t blocks, std::size_t outputs) {
  return {blocks, static_cast<std::uint32_t>(outputs)};
}

}  // namespace

void fill_margins(cudaStream_t stream, Scores<float> margins, const float* base_margins) {
  Launch{"set margins", stream, by_output(blocks_for(margins.rows), margins.outputs)}(
      fill_outputs, margins, base_margins);
}

void compute_gradients(cudaStream_t stream, const Loss& loss, Scores<const float> predictions,
                       Labels labels, Scores<GradientPair> out, GradientPair* largest) {
  check(cudaMemsetAsync(largest, 0, out.outputs * sizeof(*largest), stream), "clear sums");
  Launch{"compute gradients", stream, by_output(blocks_to_reduce(out.rows), out.outputs)}(
      gradient_kernel(form_of(loss.objective), std::make_index_sequence<kForms>()), loss,
      predictions, labels, out, largest);
}

void join_gradients(cudaStream_t stream, const float* gradients, const float* hessians,
                    Scores<GradientPair> out, GradientPair* largest) {
  check(cudaMemsetAsync(largest, 0, out.outputs * sizeof(*largest), stream), "clear sums");
  Launch{"take gradients", stream, by_output(blocks_to_reduce(out.rows), out.outputs)}(
      join_pairs, gradients, hessians, out, largest);
}

void choose_scales(cudaStream_t stream, const GradientPair* largest, std::uint32_t outputs,
                   std::uint64_t rows, GradientScale* scales, GradientPair* copy) {
  Launch{"choose scales", stream, blocks_for(outputs)}(write_scales, largest, outputs,
                                                       fixed_point_scale(1, rows), scales, copy);
}

void sum_gradients(cudaStream_t stream, Scores<const GradientPair> gradients,
                   const SampledRows& sample, const GradientScale* scales, const EarlyTotal* early,
                   GradientSum* totals) {
  check(cudaMemsetAsync(totals, 0, gradients.outputs * sizeof(*totals), stream), "clear sums");
  Launch{"sum gradients", stream, by_output(blocks_to_reduce(gradients.rows), gradients.outputs)}(
      sum_root, gradients, sample, scales, early, totals);
}

}  // namespace treering::gpu
