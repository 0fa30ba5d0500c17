#include <cub/block/block_reduce.cuh>
#include <limits>
#include <utility>

#include "gpu/kernels/common.cuh"
#include "gpu/kernels/gradients.h"

namespace treering::gpu {
namespace {

constexpr std::uint32_t kLimbs = std::tuple_size_v<ExactSum::Limbs>;

__global__ void fill_outputs(Scores<float> margins, const float* base_margins) {
  const std::uint32_t row = thread_index();
  if (row < margins.rows) margins.output(blockIdx.y)[row] = base_margins[blockIdx.y];
}

__global__ void transform_rows(Link link, Scores<const float> margins, Scores<float> out) {
  const std::uint32_t row = thread_index();
  if (row < margins.rows) transform(link, margins.slice(row, 1), out.slice(row, 1));
}

// In a form that atomicMax can take.
__device__ std::int32_t size_of(float x) {
  return magnitude_bits(from_magnitude_bits(magnitude_bits(x)));
}

__device__ LossRow loss_row(const Scores<const float>& predictions, const Labels& labels,
                            std::uint32_t row) {
  return {predictions.output(blockIdx.y)[row], labels.of(blockIdx.y)[row],
          labels.upper_bounds()[row], blockIdx.y};
}

template <Form kForm>
__global__ void row_gradients(Loss loss, Scores<const float> predictions, Labels labels,
                              Scores<GradientPair> out, GradientPair* largest) {
  const std::uint32_t output = blockIdx.y;
  int2 sizes{};
  for (std::uint32_t row = thread_index(); row < out.rows; row += thread_count()) {
    const GradientPair pair =
        row_gradient(kForm, loss, loss_row(predictions, labels, row), labels.weight(row));
    out.output(output)[row] = pair;
    sizes = {larger(sizes.x, size_of(pair.gradient)), larger(sizes.y, size_of(pair.hessian))};
  }
  sizes = cub::BlockReduce<int2, kThreads>().Reduce(
      sizes, [](int2 a, int2 b) { return int2{larger(a.x, b.x), larger(a.y, b.y)}; });
  if (threadIdx.x != 0) return;
  atomicMax(reinterpret_cast<int*>(&largest[output].gradient), sizes.x);
  atomicMax(reinterpret_cast<int*>(&largest[output].hessian), sizes.y);
}

__global__ void sum_root(Scores<const GradientPair> gradients, RowLists lists,
                         const GradientScale* scales, GradientSum* totals) {
  const GradientScale scale = scales[blockIdx.y];
  GradientSum sum;
  for (std::uint32_t at = thread_index(), end = lists.ranges[0].end; at < end;
       at += thread_count()) {
    sum += scale.to_fixed_point(gradients.output(blockIdx.y)[lists.row(RowLists::kRootList, at)]);
  }
  sum = cub::BlockReduce<GradientSum, kThreads>().Sum(sum);
  if (threadIdx.x != 0) return;
  add_global(&totals[blockIdx.y].gradient, sum.gradient);
  add_global(&totals[blockIdx.y].hessian, sum.hessian);
}

template <Metric kMetric>
__global__ void add_losses(float at, Loss loss, Scores<const float> predictions, Labels labels,
                           std::int64_t* limbs) {
  // Nearly all rows add to the same few limbs, so each lane has its own copy.
  __shared__ std::uint32_t sums[kLimbs][2][kWarp];
  const std::uint32_t lane = threadIdx.x % kWarp;
  for (std::uint32_t limb = threadIdx.x / kWarp; limb < kLimbs; limb += kThreads / kWarp) {
    sums[limb][0][lane] = sums[limb][1][lane] = 0;
  }
  __syncthreads();
  for (std::uint32_t row = thread_index(); row < predictions.rows; row += thread_count()) {
    const ExactSum::Term term =
        ExactSum::term_of(row_loss({kMetric, at}, loss, predictions, row,
                                   loss_row(predictions, labels, row), labels.weight(row)));
    for (std::uint32_t i = 0; i < term.parts.size(); ++i) {
      add_shared(&sums[term.first_limb + i][0][lane], kWarp, term.parts[i]);
    }
  }
  __syncthreads();
  if (threadIdx.x >= kLimbs) return;
  std::int64_t sum = 0;
  for (std::uint32_t i = 0; i < kWarp; ++i) {
    sum += take_shared(&sums[threadIdx.x][0][(lane + i) % kWarp], kWarp);
  }
  if (sum != 0) add_global(&limbs[blockIdx.y * kLimbs + threadIdx.x], sum);
}

template <std::size_t... kIndex>
auto gradient_kernel(Form form, std::index_sequence<kIndex...>) {
  return std::array{&row_gradients<static_cast<Form>(kIndex)>...}[static_cast<std::size_t>(form)];
}

template <std::size_t... kIndex>
auto loss_kernel(Metric metric, std::index_sequence<kIndex...>) {
  return std::array{&add_losses<static_cast<Metric>(kIndex)>...}.at(
      static_cast<std::size_t>(metric));
}

dim3 by_output(std::uint32_t blocks, std::size_t outputs) {
  return {blocks, static_cast<std::uint32_t>(outputs)};
}

}  // namespace

void fill_margins(cudaStream_t stream, Scores<float> margins, const float* base_margins) {
  Launch{"set margins", stream, by_output(blocks_for(margins.rows), margins.outputs)}(
      fill_outputs, margins, base_margins);
}

void predict(cudaStream_t stream, Link link, Scores<const float> margins,
             Scores<float> predictions) {
  Launch{"transform margins", stream, blocks_for(margins.rows)}(transform_rows, link, margins,
                                                                predictions);
}

void compute_gradients(cudaStream_t stream, const Loss& loss, Scores<const float> predictions,
                       Labels labels, Scores<GradientPair> out, GradientPair* largest) {
  check(cudaMemsetAsync(largest, 0, out.outputs * sizeof(*largest), stream), "clear sums");
  Launch{"compute gradients", stream, by_output(blocks_to_reduce(out.rows), out.outputs)}(
      gradient_kernel(form_of(loss.objective), std::make_index_sequence<kForms>()), loss,
      predictions, labels, out, largest);
}

void sum_gradients(cudaStream_t stream, Scores<const GradientPair> gradients, const RowLists& lists,
                   const GradientScale* scales, GradientSum* totals) {
  check(cudaMemsetAsync(totals, 0, gradients.outputs * sizeof(*totals), stream), "clear sums");
  Launch{"sum gradients", stream, by_output(blocks_to_reduce(gradients.rows), gradients.outputs)}(
      sum_root, gradients, lists, scales, totals);
}

void sum_losses(cudaStream_t stream, RowMetric metric, const Loss& loss,
                Scores<const float> predictions, Labels labels, std::int64_t* limbs) {
  const std::size_t sums = metric.sums(predictions.outputs);
  check(cudaMemsetAsync(limbs, 0, sums * sizeof(ExactSum::Limbs), stream), "clear sums");
  Launch{"sum losses", stream, by_output(blocks_to_reduce(predictions.rows), sums)}(
      loss_kernel(metric.kind, std::make_index_sequence<kRowMetrics>()), metric.at, loss,
      predictions, labels, limbs);
}

}  // namespace treering::gpu
