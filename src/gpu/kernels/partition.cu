// In every kernel here, blockIdx.y is the tree.

#include "gpu/kernels/common.cuh"
#include "gpu/kernels/descent.cuh"
#include "gpu/kernels/partition.h"
#include "gpu/kernels/routes.cuh"

namespace treering::gpu {
namespace {

constexpr std::uint32_t kTileRows = NodeRows::kTileRows;
constexpr std::uint32_t kRowsPerThread = kTileRows / kThreads;
// With more children than this, a tile has too few rows of each to be worth sorting.
constexpr std::uint32_t kMostSortedChildren = 2 * kThreads;
constexpr std::uint32_t kEntriesInTile = 4 * kThreads;

__global__ void open_nodes(Layout layout, NodeRows rows, const BinSplit* splits,
                           std::uint32_t count) {
  const std::uint32_t i = thread_index();
  if (i == 0) rows.new_nodes[0] = {splits[0].left, 2 * count};
  if (i < count) open_split(layout, rows, 0, splits[i]);
}

// The column of one of the latest splits.
__device__ std::uint32_t latest_column(const NodeRows& rows, std::uint32_t index) {
  const std::uint32_t child = rows.new_nodes[blockIdx.y].first + 2 * index;
  return rows.conditions[rows.index(blockIdx.y, rows.parents[rows.index(blockIdx.y, child)])]
      .column;
}

struct Entries {
  std::uint64_t begin;
  std::uint64_t end;
};

__device__ Entries entries_of(const Partitioning& bins, std::uint32_t index) {
  const Column& column = bins.layout.columns[index];
  const std::uint64_t* const starts = bins.sparse.slot_starts + column.first_slot;
  return {starts[0], starts[column.bins]};
}

// One split of each sparse column is chosen to have that column read, for all splits that use it.
__global__ void plan_detours(Partitioning bins, NodeRows rows) {
  const std::uint32_t splits = rows.new_nodes[blockIdx.y].count / 2;
  std::uint32_t* const readers = bins.readers + std::size_t{blockIdx.y} * bins.layout.column_count;
  for (std::uint32_t i = threadIdx.x; i < splits; i += kThreads)
    atomicExch(readers + latest_column(rows, i), i);
  __syncthreads();
  write_starts(bins.tile_starts + rows.index(blockIdx.y, 0), splits, [&](std::uint32_t i) {
    const std::uint32_t column = latest_column(rows, i);
    if (bins.layout.places[column].has_cells || __ldcg(readers + column) != i) return 0U;
    const auto [begin, end] = entries_of(bins, column);
    return blocks_for(end - begin, kEntriesInTile);
  });
}

template <class Position>
__global__ void mark_detours(Partitioning bins, NodeRows rows) {
  const std::uint32_t tree = blockIdx.y;
  const std::uint32_t splits = rows.new_nodes[tree].count / 2;
  const std::uint32_t* const starts = bins.tile_starts + rows.index(tree, 0);
  for (std::uint32_t tile = blockIdx.x; tile < starts[splits]; tile += gridDim.x) {
    const std::uint32_t index = count_up_to(starts, splits, tile) - 1;
    const std::uint32_t column = latest_column(rows, index);
    const Entries entries = entries_of(bins, column);
    const std::uint64_t first =
        entries.begin + std::uint64_t{tile - starts[index]} * kEntriesInTile;
    const std::uint64_t end = smaller(first + kEntriesInTile, entries.end);
    for (std::uint64_t i = first + threadIdx.x; i < end; i += kThreads) {
      const std::uint32_t row = bins.sparse.rows[i];
      const std::uint32_t node = rows.all_at_root ? 0 : positions_of<Position>(rows)[row];
      const Condition& condition = rows.conditions[rows.index(tree, node)];
      if (condition.column == column &&
          rows.sends_left(tree, node, bins.sparse.bins[i]) != condition.default_left) {
        rows.detours[tree * rows.row_stride + row] = 1;
      }
    }
  }
}

// Returns where `count` more rows of a child go in its tree's list. A left child, whose number is
// odd, grows upward, and a right one grows downward.
__device__ std::uint32_t claim(const NodeRows& rows, std::uint32_t child, std::uint32_t count) {
  RowRange& range = rows.ranges[rows.index(blockIdx.y, child)];
  const bool left = child % 2 == 1;
  const std::uint32_t old = atomicAdd(left ? &range.end : &range.begin, left ? count : 0 - count);
  return left ? old : old - count;
}

// A bit for each of a thread's rows that exists and is sampled.
__device__ std::uint32_t sampled_bits(const NodeRows& rows, std::uint32_t first) {
  const std::uint32_t count =
      smaller(blocks_for(rows.rows - smaller(first, rows.rows)), std::uint32_t{kRowsPerThread});
  if (rows.sample.bits == nullptr) return (1U << count) - 1;
  std::uint32_t bits = 0;
#pragma unroll 4
  for (std::uint32_t i = 0; i < count; ++i)
    bits |= (rows.sample.has(first + i * kThreads) ? 1U : 0U) << i;
  return bits;
}

// Sorts a tile's rows by child in shared memory, and claims room for each child's run with one
// atomic. `slots` are the rows' children, counted from the first new node. Others are not listed.
__device__ void list_in_runs(const NodeRows& rows, std::uint32_t first_child,
                             std::uint32_t (&slots)[kRowsPerThread]) {
  using Scan = cub::BlockScan<std::uint32_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage scan_storage;
  // Each child's rows, and then the start of its run in `sorted`. A row that is not listed counts
  // in a spare place of its lane's.
  __shared__ std::uint32_t counts[kMostSortedChildren + kWarp];
  __shared__ std::uint32_t shifts[kMostSortedChildren];  // from `sorted` to the list
  __shared__ std::uint32_t sorted[kTileRows];            // a child, and a row of the tile

  const std::uint32_t pair = 2 * threadIdx.x;
  counts[pair] = counts[pair + 1] = 0;
  if (threadIdx.x < kWarp) counts[kMostSortedChildren + threadIdx.x] = 0;
  __syncthreads();
#pragma unroll
  for (std::uint32_t& slot : slots) {
    slot = smaller(slot, kMostSortedChildren + threadIdx.x % kWarp);
    slot = slot * kTileRows + atomicAdd(counts + slot, 1);
  }
  __syncthreads();

  const std::uint32_t lefts = counts[pair];
  const std::uint32_t rights = counts[pair + 1];
  const std::uint32_t left_room = lefts > 0 ? claim(rows, first_child + pair, lefts) : 0;
  const std::uint32_t right_room = rights > 0 ? claim(rows, first_child + pair + 1, rights) : 0;
  std::uint32_t start = 0;
  std::uint32_t total = 0;
  Scan(scan_storage).ExclusiveSum(lefts + rights, start, total);
  counts[pair] = start;
  counts[pair + 1] = start + lefts;
  __syncthreads();
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsPerThread; ++i) {
    const std::uint32_t slot = slots[i] / kTileRows;
    const std::uint32_t at = counts[slot] + slots[i] % kTileRows;
    if (slot < kMostSortedChildren) sorted[at] = slot * kTileRows + threadIdx.x + i * kThreads;
  }
  shifts[pair] = left_room - start;
  shifts[pair + 1] = right_room - (start + lefts);
  __syncthreads();

  std::uint32_t* const list = rows.lists + blockIdx.y * rows.row_stride;
#pragma unroll 4
  for (std::uint32_t at = threadIdx.x; at < total; at += kThreads)
    list[shifts[sorted[at] / kTileRows] + at] = blockIdx.x * kTileRows + sorted[at] % kTileRows;
}

// A block takes a tile of rows. That needs a single pass, and no block waits for another.
template <class Position, bool kMixed>
__global__ void __launch_bounds__(kThreads, kMixed ? 2 : 3) move_rows(NodeRows rows, bool list) {
  const std::uint32_t first = blockIdx.x * kTileRows + threadIdx.x;
  const NewNodes children = rows.new_nodes[blockIdx.y];
  std::uint32_t nodes[kRowsPerThread];
  load_positions<Position>(rows, first, nodes);
  if (children.count == 0 && !rows.all_at_root) return;
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsPerThread; i += kRowsInFlight)
    descend<kMixed>(rows, first + i * kThreads, nodes + i);
  Position* const positions = positions_of<Position>(rows) + first;
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsPerThread; ++i)
    positions[i * kThreads] = static_cast<Position>(nodes[i]);
  if (!list) return;

  // A leaf comes before the new nodes, and so wraps around to a large number.
  const std::uint32_t sampled = sampled_bits(rows, first);
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsPerThread; ++i)
    nodes[i] = (sampled >> i & 1) != 0 ? nodes[i] - children.first : kNone;
  if (children.count <= kMostSortedChildren) return list_in_runs(rows, children.first, nodes);
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsPerThread; ++i) {
    if (nodes[i] >= children.count) continue;
    rows.lists[blockIdx.y * rows.row_stride + claim(rows, children.first + nodes[i], 1)] =
        first + i * kThreads;
  }
}

}  // namespace

void open_splits(cudaStream_t stream, const Layout& layout, const NodeRows& rows,
                 const BinSplit* splits, std::uint32_t count) {
  Launch{"open splits", stream, blocks_for(count)}(open_nodes, layout, rows, splits, count);
}

void find_detours(cudaStream_t stream, const Partitioning& bins, const NodeRows& rows) {
  if (rows.detours == nullptr) return;
  check(cudaMemsetAsync(rows.detours, 0, rows.trees * rows.row_stride, stream), "clear memory");
  Launch{"plan sparse splits", stream, {1, rows.trees}}(plan_detours, bins, rows);
  const std::uint32_t blocks =
      smaller(blocks_for(bins.sparse.entry_count, kEntriesInTile), 8 * bins.multiprocessors);
  Launch{"read sparse splits", stream, {blocks, rows.trees}}(
      rows.wide_positions ? mark_detours<std::uint32_t> : mark_detours<std::uint16_t>, bins, rows);
}

void partition(cudaStream_t stream, const Partitioning& bins, const NodeRows& rows, bool list) {
  find_detours(stream, bins, rows);
  with_types(rows, [&]<class Position, class Mixed>(Position, Mixed) {
    Launch{"partition rows", stream, {blocks_for(rows.rows, kTileRows), rows.trees}}(
        move_rows<Position, Mixed::value>, rows, list);
  });
}

}  // namespace treering::gpu
