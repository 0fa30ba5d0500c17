#include "gpu/kernels/areas.h"
#include "gpu/kernels/ordering.cuh"

namespace treering::gpu {
namespace {

// Without weights, the sort carries the label in the row's stead, which saves a random gather.
__global__ void key_curve_rows(CurveRows rows, SortBuffers sort) {
  const std::uint32_t row = thread_index();
  if (row >= rows.predictions.values.rows) return;
  sort.keys[row] = descending_key(rows.predictions.at(0, row));
  sort.values[row] = rows.labels.weights == nullptr
                         ? std::bit_cast<std::uint32_t>(rows.labels.of(rows.output)[row])
                         : row;
}

struct WeightsAtPlace {
  CurveRows rows;
  const std::uint32_t* values;

  __device__ ClassWeights operator()(std::uint32_t place) const {
    const std::uint32_t value = values[place];
    const float label = rows.labels.weights == nullptr ? std::bit_cast<float>(value)
                                                       : rows.labels.of(rows.output)[value];
    return class_weights(label_for_curve(label, rows.classes, rows.output),
                         rows.labels.weight(value), rows.weight_scale);
  }
};

// A sum of 128 bits, as its low and high words.
struct WideSum {
  std::uint64_t low;
  std::uint64_t high;

  constexpr WideSum operator+(const WideSum& other) const {
    return {low + other.low, high + other.high + (low > ~other.low ? 1 : 0)};
  }
};

// The last row of each tie adds the tie's part.
template <bool kRoc>
__global__ void add_ties(const std::uint32_t* keys, std::uint32_t rows, RunningSums sums,
                         Area* area) {
  __int128 own = 0;
  for (std::uint32_t place = thread_index(); place < rows; place += thread_count()) {
    if (place + 1 < rows && keys[place + 1] == keys[place]) continue;
    const std::uint32_t first = first_of_tie(keys, 0, place);
    const auto above = sums.between<ClassWeights>(0, first);
    const auto step = sums.between<ClassWeights>(first, place + 1);
    own += kRoc ? __int128{step.negative} * (2 * above.positive + step.positive)
                : precision_over(step, above);
  }
  const WideSum sum = cub::BlockReduce<WideSum, kThreads>().Sum(
      WideSum{static_cast<std::uint64_t>(own), static_cast<std::uint64_t>(own >> 64)});
  if (threadIdx.x != 0) return;
  if (blockIdx.x == 0) area->total = sums.between<ClassWeights>(0, rows);
  // The one add that wraps the low word around sees it, and carries.
  auto* const words = reinterpret_cast<unsigned long long*>(&area->sum);
  const bool carry = atomicAdd(&words[0], sum.low) > ~sum.low;
  atomicAdd(&words[1], sum.high + (carry ? 1 : 0));
}

}  // namespace

OrderSpace trace_curve(cudaStream_t stream, const CurveRows& rows, OrderSpace space) {
  const auto count = static_cast<std::uint32_t>(rows.predictions.values.rows);
  Launch{"rank rows", stream, blocks_for(count)}(key_curve_rows, rows, space.sort);
  radix_sort(stream, space.sort, count);
  sum_along(stream, WeightsAtPlace{rows, space.sort.values}, count, space.sums);
  return space;
}

void measure_area(cudaStream_t stream, Metric metric, std::uint32_t rows, const OrderSpace& curve,
                  Area* area) {
  Launch{"measure an area", stream, blocks_to_reduce(rows)}(
      metric == Metric::kAuc ? add_ties<true> : add_ties<false>, curve.sort.keys, rows, curve.sums,
      area);
}

}  // namespace treering::gpu
