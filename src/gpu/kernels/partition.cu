// In every kernel here, blockIdx.y is the tree.

#include "gpu/kernels/common.cuh"
#include "gpu/kernels/partition.h"

namespace treering::gpu {
namespace {

constexpr std::uint32_t kMoveThreads = 512;
constexpr std::uint32_t kRowsPerThread = 8;
constexpr std::uint32_t kTileRows = kMoveThreads * kRowsPerThread;
// With more children than this, a tile has too few rows of each to be worth sorting.
constexpr std::uint32_t kMostSortedChildren = kMoveThreads;
constexpr std::uint32_t kLeavesPerThread = 4;
constexpr std::uint32_t kEntriesInTile = 4 * kThreads;

__global__ void open_nodes(Layout layout, NodeRows rows, const BinSplit* splits,
                           std::uint32_t count) {
  const std::uint32_t i = thread_index();
  if (i == 0) rows.new_nodes[0] = {splits[0].left, 2 * count};
  if (i < count) splits[i].open(layout, rows, 0);
}

template <class Position>
__device__ Position* positions_of(const NodeRows& rows) {
  return static_cast<Position*>(rows.positions) + blockIdx.y * rows.row_stride;
}

__device__ Route latest_split(const NodeRows& rows, std::uint32_t index) {
  const std::uint32_t child = rows.new_nodes[blockIdx.y].first + 2 * index;
  return rows.routes[rows.index(blockIdx.y, rows.links[rows.index(blockIdx.y, child)].parent)];
}

struct Entries {
  std::uint64_t begin;
  std::uint64_t end;
};

__device__ Entries entries_of(const Partitioning& bins, const Route& route) {
  const std::uint64_t* const starts =
      bins.sparse.slot_starts + bins.layout.columns[route.column.offset].first_slot;
  return {starts[0], starts[route.bins]};
}

// One split of each sparse column is chosen to have that column read, for all splits that use it.
__global__ void plan_detours(Partitioning bins, NodeRows rows) {
  const std::uint32_t splits = rows.new_nodes[blockIdx.y].count / 2;
  std::uint32_t* const readers = bins.readers + std::size_t{blockIdx.y} * bins.layout.column_count;
  for (std::uint32_t i = threadIdx.x; i < splits; i += kThreads) {
    const Route route = latest_split(rows, i);
    if (route.column.sparse != 0) atomicExch(readers + route.column.offset, i);
  }
  __syncthreads();
  write_starts(bins.tile_starts + rows.index(blockIdx.y, 0), splits, [&](std::uint32_t i) {
    const Route route = latest_split(rows, i);
    if (route.column.sparse == 0 || __ldcg(readers + route.column.offset) != i) return 0U;
    const auto [begin, end] = entries_of(bins, route);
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
    const Route reader = latest_split(rows, index);
    const Entries entries = entries_of(bins, reader);
    const std::uint64_t first =
        entries.begin + std::uint64_t{tile - starts[index]} * kEntriesInTile;
    const std::uint64_t end = smaller(first + kEntriesInTile, entries.end);
    for (std::uint64_t i = first + threadIdx.x; i < end; i += kThreads) {
      const std::uint32_t row = bins.sparse.rows[i];
      const std::uint32_t node = rows.all_at_root ? 0 : positions_of<Position>(rows)[row];
      const Route route = rows.routes[rows.index(tree, node)];
      if (route.column.sparse == 0 || route.column.offset != reader.column.offset) continue;
      const bool left = route.sends_left(bins.sparse.bins[i], rows.categories_of(tree, node));
      if (left != (route.column.default_left != 0)) rows.detours[tree * rows.row_stride + row] = 1;
    }
  }
}

// Follows the rows `first`, `first` + blockDim.x and so on, as far as they exist, through the
// latest splits. Each stage is a loop of its own, so that its loads are in flight together. Returns
// a bit for each row that has moved.
template <class Position, std::uint32_t kCount>
__device__ std::uint32_t descend(const Partitioning& bins, const NodeRows& rows,
                                 std::uint32_t first, bool any_splits,
                                 std::uint32_t (&nodes)[kCount]) {
  const std::uint32_t tree = blockIdx.y;
#pragma unroll
  for (std::uint32_t i = 0; i < kCount; ++i) {
    const std::uint32_t row = first + i * blockDim.x;
    nodes[i] = rows.all_at_root || row >= rows.rows ? 0 : positions_of<Position>(rows)[row];
  }
  if (!any_splits) return 0;

  const auto* const all_routes = reinterpret_cast<const uint4*>(rows.routes + rows.index(tree, 0));
  std::uint8_t* const detours = rows.detours + tree * rows.row_stride;
  Route routes[kCount];
  std::uint32_t cells[kCount];
#pragma unroll
  for (std::uint32_t i = 0; i < kCount; ++i) {
    const std::uint32_t row = first + i * blockDim.x;
    routes[i] = std::bit_cast<Route>(__ldg(all_routes + nodes[i]));
    if (row >= rows.rows) routes[i].left = 0;
    const ColumnPlace column = routes[i].column;
    const std::uint8_t* const cell =
        column.sparse != 0 ? detours + row : bins.cells + column.of_row(row);
    cells[i] = 0;
    if (routes[i].left != 0 && column.two_bytes == 0) cells[i] = *cell;
    if (routes[i].left != 0 && column.two_bytes != 0)
      cells[i] = *reinterpret_cast<const std::uint16_t*>(cell);
  }

  std::uint32_t moved = 0;
#pragma unroll
  for (std::uint32_t i = 0; i < kCount; ++i) {
    const Route& route = routes[i];
    if (route.left == 0) continue;
    bool left = false;
    if (route.column.sparse != 0) {
      left = route.column.default_left != cells[i];
      if (cells[i] != 0) detours[first + i * blockDim.x] = 0;
    } else {
      left = route.sends_left(
          cells[i], route.column.categorical != 0 ? rows.categories_of(tree, nodes[i]) : nullptr);
    }
    nodes[i] = route.left + (left ? 0 : 1);
    moved |= 1U << i;
  }
  return moved;
}

// Returns where `count` more rows of a child go in its tree's list. A left child, whose number is
// odd, grows upward, and a right one grows downward.
__device__ std::uint32_t claim(const NodeRows& rows, std::uint32_t child, std::uint32_t count) {
  RowRange& range = rows.ranges[rows.index(blockIdx.y, child)];
  const bool left = child % 2 == 1;
  const std::uint32_t old = atomicAdd(left ? &range.end : &range.begin, left ? count : 0 - count);
  return left ? old : old - count;
}

// A block sorts a tile of rows by child in shared memory, and claims room for each child's run with
// one atomic. That needs a single pass, and no block waits for another.
template <class Position>
__global__ void __launch_bounds__(kMoveThreads, 2)
    move_rows(Partitioning bins, NodeRows rows, bool list) {
  using Scan = cub::BlockScan<std::uint32_t, kMoveThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage scan_storage;
  __shared__ std::uint32_t counts[kMostSortedChildren];  // and then each run's start in `sorted`
  __shared__ std::uint32_t shifts[kMostSortedChildren];  // from `sorted` to the list
  __shared__ std::uint32_t sorted[kTileRows];            // a child, and a row of the tile

  const NewNodes children = rows.new_nodes[blockIdx.y];
  if (children.count == 0 && !rows.all_at_root) return;
  counts[threadIdx.x] = 0;
  __syncthreads();

  const std::uint32_t tile = blockIdx.x * kTileRows;
  std::uint32_t nodes[kRowsPerThread];
  std::uint32_t moved = descend<Position>(bins, rows, tile + threadIdx.x, true, nodes);
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsPerThread; ++i) {
    const std::uint32_t row = tile + threadIdx.x + i * kMoveThreads;
    const bool has_moved = (moved >> i & 1) != 0;
    if (has_moved || (rows.all_at_root && row < rows.rows))
      positions_of<Position>(rows)[row] = static_cast<Position>(nodes[i]);
    if (has_moved && !rows.sample.has(row)) moved ^= 1U << i;
  }
  if (!list) return;

  std::uint32_t* const out = rows.lists + blockIdx.y * rows.row_stride;
  if (children.count > kMostSortedChildren) {
#pragma unroll
    for (std::uint32_t i = 0; i < kRowsPerThread; ++i) {
      if ((moved >> i & 1) != 0)
        out[claim(rows, nodes[i], 1)] = tile + threadIdx.x + i * kMoveThreads;
    }
    return;
  }

  std::uint32_t ranks[kRowsPerThread];
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsPerThread; ++i) {
    nodes[i] -= children.first;
    ranks[i] = (moved >> i & 1) != 0 ? atomicAdd(counts + nodes[i], 1) : 0;
  }
  __syncthreads();
  const std::uint32_t count = counts[threadIdx.x];
  const std::uint32_t room = count > 0 ? claim(rows, children.first + threadIdx.x, count) : 0;
  std::uint32_t start = 0;
  std::uint32_t total = 0;
  Scan(scan_storage).ExclusiveSum(count, start, total);
  counts[threadIdx.x] = start;
  __syncthreads();
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsPerThread; ++i) {
    if ((moved >> i & 1) != 0)
      sorted[counts[nodes[i]] + ranks[i]] = nodes[i] * kTileRows + threadIdx.x + i * kMoveThreads;
  }
  shifts[threadIdx.x] = room - start;
  __syncthreads();
  for (std::uint32_t at = threadIdx.x; at < total; at += kMoveThreads) {
    out[shifts[sorted[at] / kTileRows] + at] = tile + sorted[at] % kTileRows;
  }
}

template <class Position>
__global__ void __launch_bounds__(kThreads)
    add_to_margins(Partitioning bins, NodeRows rows, Leaves leaves) {
  const std::uint32_t first = blockIdx.x * kThreads * kLeavesPerThread + threadIdx.x;
  float* const margins = leaves.margins.output(blockIdx.y);
  float old[kLeavesPerThread];
#pragma unroll
  for (std::uint32_t i = 0; i < kLeavesPerThread; ++i)
    old[i] = first + i * kThreads < rows.rows ? margins[first + i * kThreads] : 0;
  std::uint32_t nodes[kLeavesPerThread];
  descend<Position>(bins, rows, first, leaves.after_splits, nodes);
#pragma unroll
  for (std::uint32_t i = 0; i < kLeavesPerThread; ++i) {
    if (first + i * kThreads >= rows.rows) break;
    margins[first + i * kThreads] =
        old[i] + __ldg(leaves.values + rows.index(blockIdx.y, nodes[i]));
  }
}

// The rows of a split on a sparse column go the default way, unless this marks them.
void find_detours(cudaStream_t stream, const Partitioning& bins, const NodeRows& rows) {
  if (rows.detours == nullptr) return;
  Launch{"plan sparse splits", stream, {1, rows.trees}}(plan_detours, bins, rows);
  const std::uint32_t blocks =
      smaller(blocks_for(bins.sparse.entry_count, kEntriesInTile), 8 * bins.multiprocessors);
  Launch{"read sparse splits", stream, {blocks, rows.trees}}(
      rows.wide_positions ? mark_detours<std::uint32_t> : mark_detours<std::uint16_t>, bins, rows);
}

}  // namespace

void open_splits(cudaStream_t stream, const Layout& layout, const NodeRows& rows,
                 const BinSplit* splits, std::uint32_t count) {
  Launch{"open splits", stream, blocks_for(count)}(open_nodes, layout, rows, splits, count);
}

void partition(cudaStream_t stream, const Partitioning& bins, const NodeRows& rows, bool list) {
  find_detours(stream, bins, rows);
  Launch{"partition rows", stream, {blocks_for(rows.rows, kTileRows), rows.trees}, kMoveThreads}(
      rows.wide_positions ? move_rows<std::uint32_t> : move_rows<std::uint16_t>, bins, rows, list);
}

void add_leaves(cudaStream_t stream, const Partitioning& bins, const NodeRows& rows,
                const Leaves& leaves) {
  if (leaves.after_splits) find_detours(stream, bins, rows);
  Launch{"add leaves", stream, {blocks_for(rows.rows, kThreads * kLeavesPerThread), rows.trees}}(
      rows.wide_positions ? add_to_margins<std::uint32_t> : add_to_margins<std::uint16_t>, bins,
      rows, leaves);
}

}  // namespace treering::gpu
