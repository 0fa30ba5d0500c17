// The device's forms of `sample_columns` and `Constraints::allow_after`. A block serves a node.

#include <cub/block/block_reduce.cuh>

#include "gpu/kernels/common.cuh"
#include "gpu/kernels/growth.h"

namespace treering::gpu {
namespace {

template <class Holds>
__device__ std::uint32_t count_columns(const Layout& layout, Holds holds) {
  __shared__ std::uint32_t total;
  std::uint32_t count = 0;
  for (std::uint32_t i = threadIdx.x; i < layout.column_count; i += kThreads)
    count += holds(i) ? 1 : 0;
  count = cub::BlockReduce<std::uint32_t, kThreads>().Sum(count);
  if (threadIdx.x == 0) total = count;
  __syncthreads();
  count = total;
  __syncthreads();
  return count;
}

// Sets the columns that may follow the node's ancestors' to 1, and all others to 0.
__device__ void allow_interactions(const Growth& growth, const NodeColumns& columns,
                                   std::uint32_t tree, const SearchNode& node, std::uint8_t* out) {
  __shared__ std::uint32_t path[kMostLevels];
  const std::uint32_t depth = node.state.depth;
  for (std::uint32_t i = threadIdx.x; i < growth.layout.column_count; i += kThreads) out[i] = 0;
  __syncthreads();
  for (std::uint32_t i = 0, at = node.node; threadIdx.x == 0 && i < depth; ++i) {
    at = growth.rows.parents[growth.rows.index(tree, at)];
    path[i] = growth.rows.conditions[growth.rows.index(tree, at)].column;
    out[path[i]] = 1;
  }
  __syncthreads();
  const std::uint32_t lane = threadIdx.x % kWarp;
  for (std::uint32_t group = threadIdx.x / kWarp; group < columns.groups; group += kWarps) {
    const std::uint32_t* const members = columns.group_columns + columns.group_starts[group];
    const std::uint32_t size = columns.group_starts[group + 1] - columns.group_starts[group];
    static_assert(kMostLevels <= kWarp);
    if (__any_sync(kAllLanes, lane < depth && !is_among(members, size, path[lane])) != 0) continue;
    for (std::uint32_t i = lane; i < size; i += kWarp) out[members[i]] = 1;
  }
  __syncthreads();
}

__global__ void __launch_bounds__(kThreads)
    write_masks(Growth growth, Tasks tasks, NodeColumns columns, const std::uint8_t* masks,
                std::uint8_t* all_out) {
  Task& task = tasks.data[blockIdx.x / 2];
  const SearchNode node = task.nodes[blockIdx.x % 2];
  if (task.is_empty() || !node.wanted) return;
  const Layout& layout = growth.layout;
  const RandomKey key = columns.keys[task.tree].of_node(node.node);
  const auto draws_up_to = [&](std::uint32_t column, std::uint64_t limit) {
    return (node.mask == SearchNode::kAllColumns || masks[node.mask + column] != 0) &&
           draw_of_feature(key, layout.columns[column].feature) <= limit;
  };

  // Bisection finds a limit that the right number of draws are within. Draws are distinct and
  // spread evenly, so it takes about as many steps as the number of columns has bits.
  std::uint64_t limit = UINT64_MAX;
  const auto count_within = [&] {
    return count_columns(layout, [&](std::uint32_t i) { return draws_up_to(i, limit); });
  };
  std::uint32_t count = count_within();
  const std::size_t kept = columns_kept(columns.fraction, count);
  for (std::uint64_t low = 0, high = limit; count != kept;) {
    limit = low + (high - low) / 2;
    count = count_within();
    if (count < kept) low = limit + 1;
    if (count > kept) high = limit;
  }

  const std::size_t place = std::size_t{blockIdx.x} * layout.column_count;
  std::uint8_t* const out = all_out + place;
  const bool constrained = columns.groups > 0 && node.node != 0;
  if (constrained) allow_interactions(growth, columns, task.tree, node, out);
  for (std::uint32_t i = threadIdx.x; i < layout.column_count; i += kThreads)
    out[i] = draws_up_to(i, limit) && (!constrained || out[i] != 0) ? 1 : 0;
  if (threadIdx.x == 0) task.nodes[blockIdx.x % 2].mask = place;
}

}  // namespace

void mask_nodes(cudaStream_t stream, const Growth& growth, const Tasks& tasks,
                const NodeColumns& columns, const std::uint8_t* masks, std::uint8_t* out) {
  Launch{"choose nodes' columns", stream, 2 * tasks.count}(write_masks, growth, tasks, columns,
                                                           masks, out);
}

}  // namespace treering::gpu
