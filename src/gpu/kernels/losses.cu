#include <utility>

#include "gpu/kernels/common.cuh"
#include "gpu/kernels/exact_sums.cuh"
#include "gpu/kernels/losses.h"

namespace treering::gpu {
namespace {

__global__ void link_rows(LinkFunction link, Scores<const float> margins, Scores<float> out) {
  const std::uint32_t row = thread_index();
  if (row < margins.rows) transform(link, margins.slice(row, 1), out.slice(row, 1));
}

template <Metric kMetric>
__global__ void sum_row_losses(float at, Loss loss, Predictions predictions, Labels labels,
                               ExactSum::Limbs* sums) {
  __shared__ BlockExactSum sum;
  sum.clear();
  const std::uint32_t output = blockIdx.y;
  for (std::uint32_t row = thread_index(); row < predictions.values.rows; row += thread_count()) {
    const LossRow own{predictions.at(output, row), labels.of(output)[row],
                      labels.upper_bounds()[row], output};
    sum.add(row_loss({kMetric, at}, loss, predictions.values, row, own, labels.weight(row)));
  }
  sum.add_to(sums[output].data());
}

template <std::size_t... kIndex>
auto loss_kernel(Metric metric, std::index_sequence<kIndex...>) {
  return std::array{&sum_row_losses<static_cast<Metric>(kIndex)>...}.at(
      static_cast<std::size_t>(metric));
}

}  // namespace

void apply_link(cudaStream_t stream, LinkFunction link, Scores<const float> margins,
                Scores<float> out) {
  Launch{"transform margins", stream, blocks_for(margins.rows)}(link_rows, link, margins, out);
}

void add_losses(cudaStream_t stream, RowMetric metric, const Loss& loss, Predictions predictions,
                Labels labels, ExactSum::Limbs* sums) {
  const dim3 grid{blocks_to_reduce(predictions.values.rows),
                  static_cast<std::uint32_t>(metric.sums(predictions.values.outputs))};
  Launch{"sum losses", stream, grid}(
      loss_kernel(metric.kind, std::make_index_sequence<kRowMetrics>()), metric.at, loss,
      predictions, labels, sums);
}

}  // namespace treering::gpu
