#include <bit>

#include "gpu/kernels/common.cuh"
#include "gpu/kernels/ordering.h"

namespace treering::gpu {
namespace {

__global__ void find_queries(Queries queries) {
  const std::uint32_t row = thread_index();
  if (row < queries.rows) queries.of_row[row] = count_up_to(queries.starts, queries.count, row) - 1;
}

__global__ void key_by_prediction(Predictions predictions, std::uint32_t rows, SortBuffers sort) {
  const std::uint32_t row = thread_index();
  if (row >= rows) return;
  sort.keys[row] = descending_key(predictions.at(0, row));
  sort.values[row] = row;
}

__global__ void key_by_query(Queries queries, SortBuffers sort) {
  const std::uint32_t place = thread_index();
  if (place < queries.rows) sort.keys[place] = queries.of_row[sort.values[place]];
}

}  // namespace

void index_queries(cudaStream_t stream, const Queries& queries, const float* labels,
                   OrderSpace space) {
  if (queries.rows == 0) return;
  if (queries.count > 1)
    Launch{"find queries", stream, blocks_for(queries.rows)}(find_queries, queries);
  space = order_queries(stream, queries, {{labels, queries.rows}}, space);
  check(cudaMemcpyAsync(queries.by_label, space.sort.values, queries.rows * sizeof(std::uint32_t),
                        cudaMemcpyDeviceToDevice, stream),
        "order labels");
}

// The second sort is stable, so it keeps the first one's order within each query.
OrderSpace order_queries(cudaStream_t stream, const Queries& queries, Predictions predictions,
                         OrderSpace space) {
  const Launch launch{"order queries", stream, blocks_for(queries.rows)};
  launch(key_by_prediction, predictions, queries.rows, space.sort);
  radix_sort(stream, space.sort, queries.rows);
  if (queries.count <= 1) return space;
  launch(key_by_query, queries, space.sort);
  radix_sort(stream, space.sort, queries.rows, static_cast<int>(std::bit_width(queries.count - 1)));
  return space;
}

}  // namespace treering::gpu
