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
    if (!bins.layout.places[column].sparse || __ldcg(readers + column) != i) return 0U;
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

__device__ Route load_route(const Route* at) {
  const ulonglong2 words = __ldg(reinterpret_cast<const ulonglong2*>(at));
  return {reinterpret_cast<const std::uint8_t*>(words.x), static_cast<std::uint32_t>(words.y),
          static_cast<std::uint32_t>(words.y >> 32)};
}

// A thread's rows are `first`, `first` + kStride and so on, as far as they exist. A constant stride
// lets one register address all of them.
template <std::uint32_t kStride, std::uint32_t kCount>
struct ThreadRows {
  std::uint32_t first;
  std::uint32_t rest;  // the rows from `first` on

  __device__ explicit ThreadRows(std::uint32_t rows)
      : first(blockIdx.x * kStride * kCount + threadIdx.x), rest(rows - smaller(first, rows)) {}

  __device__ bool has(std::uint32_t i) const { return i * kStride < rest; }
  __device__ std::uint32_t operator[](std::uint32_t i) const { return first + i * kStride; }
};

// Follows a thread's rows through the latest splits. Each stage is a loop of its own, so that its
// loads are in flight together. Returns a bit for each row that has moved.
template <class Position, std::uint32_t kStride, std::uint32_t kCount>
__device__ std::uint32_t descend(const NodeRows& rows, ThreadRows<kStride, kCount> own,
                                 bool any_splits, std::uint32_t (&nodes)[kCount]) {
  const std::uint32_t tree = blockIdx.y;
  const Position* const positions = positions_of<Position>(rows) + own.first;
#pragma unroll
  for (std::uint32_t i = 0; i < kCount; ++i)
    nodes[i] = !rows.all_at_root && own.has(i) ? positions[i * kStride] : 0;
  if (!any_splits) return 0;

  const Route* const all_routes = rows.routes + rows.index(tree, 0);
  Route routes[kCount];
  std::uint32_t cells[kCount];
#pragma unroll
  for (std::uint32_t i = 0; i < kCount; ++i) {
    routes[i] = load_route(all_routes + nodes[i]);
    if (!own.has(i)) routes[i].packed = 0;
    const std::uint8_t* const cell =
        routes[i].cells + (std::size_t{own[i]} << routes[i].row_shift());
    cells[i] = 0;
    if (routes[i].two_bytes()) {
      cells[i] = __ldg(reinterpret_cast<const std::uint16_t*>(cell));
    } else if (routes[i].packed != 0) {
      cells[i] = __ldg(cell);
    }
  }

  std::uint32_t moved = 0;
  std::uint32_t right = 0;
#pragma unroll
  for (std::uint32_t i = 0; i < kCount; ++i) {
    moved |= routes[i].packed != 0 ? 1U << i : 0;
    right |= routes[i].sends_right(cells[i]) ? 1U << i : 0;
  }
  if (rows.set_words > 0) {
    const std::uint32_t* const sets = rows.right_sets + rows.index(tree, 0) * rows.set_words;
#pragma unroll
    for (std::uint32_t i = 0; i < kCount; ++i) {
      if (routes[i].packed == 0 || routes[i].has_range()) continue;
      const std::uint32_t word =
          __ldg(sets + std::size_t{nodes[i]} * rows.set_words + cells[i] / 32);
      right |= (word >> cells[i] % 32 & 1) << i;
    }
  }
#pragma unroll
  for (std::uint32_t i = 0; i < kCount; ++i) {
    if (routes[i].packed != 0) nodes[i] = routes[i].left() + (right >> i & 1);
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
__global__ void __launch_bounds__(kMoveThreads, 2) move_rows(NodeRows rows, bool list) {
  using Scan = cub::BlockScan<std::uint32_t, kMoveThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage scan_storage;
  __shared__ std::uint32_t counts[kMostSortedChildren];  // and then each run's start in `sorted`
  __shared__ std::uint32_t shifts[kMostSortedChildren];  // from `sorted` to the list
  __shared__ std::uint32_t sorted[kTileRows];            // a child, and a row of the tile

  const NewNodes children = rows.new_nodes[blockIdx.y];
  if (children.count == 0 && !rows.all_at_root) return;
  counts[threadIdx.x] = 0;
  __syncthreads();

  const ThreadRows<kMoveThreads, kRowsPerThread> own(rows.rows);
  std::uint32_t nodes[kRowsPerThread];
  std::uint32_t moved = descend<Position>(rows, own, true, nodes);
  Position* const positions = positions_of<Position>(rows) + own.first;
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsPerThread; ++i) {
    if ((moved >> i & 1) != 0 || (rows.all_at_root && own.has(i)))
      positions[i * kMoveThreads] = static_cast<Position>(nodes[i]);
  }
#pragma unroll
  for (std::uint32_t i = 0; rows.sample.bits != nullptr && i < kRowsPerThread; ++i) {
    if (own.has(i) && !rows.sample.has(own[i])) moved &= ~(1U << i);
  }
  if (!list) return;

  std::uint32_t* const out = rows.lists + blockIdx.y * rows.row_stride;
  if (children.count > kMostSortedChildren) {
#pragma unroll
    for (std::uint32_t i = 0; i < kRowsPerThread; ++i) {
      if ((moved >> i & 1) != 0) out[claim(rows, nodes[i], 1)] = own[i];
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
#pragma unroll 1
  for (std::uint32_t at = threadIdx.x; at < total; at += kMoveThreads) {
    out[shifts[sorted[at] / kTileRows] + at] = blockIdx.x * kTileRows + sorted[at] % kTileRows;
  }
}

template <class Position>
__global__ void __launch_bounds__(kThreads) add_to_margins(NodeRows rows, Leaves leaves) {
  const ThreadRows<kThreads, kLeavesPerThread> own(rows.rows);
  float* const margins = leaves.margins.output(blockIdx.y) + own.first;
  float old[kLeavesPerThread];
#pragma unroll
  for (std::uint32_t i = 0; i < kLeavesPerThread; ++i)
    old[i] = own.has(i) ? margins[i * kThreads] : 0;
  std::uint32_t nodes[kLeavesPerThread];
  descend<Position>(rows, own, leaves.after_splits, nodes);
  const float* const values = leaves.values + rows.index(blockIdx.y, 0);
#pragma unroll
  for (std::uint32_t i = 0; i < kLeavesPerThread; ++i) {
    if (own.has(i)) margins[i * kThreads] = old[i] + __ldg(values + nodes[i]);
  }
}

// The rows of a split on a sparse column go the default way, unless this marks them.
void find_detours(cudaStream_t stream, const Partitioning& bins, const NodeRows& rows) {
  if (rows.detours == nullptr) return;
  check(cudaMemsetAsync(rows.detours, 0, rows.trees * rows.row_stride, stream), "clear memory");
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
      rows.wide_positions ? move_rows<std::uint32_t> : move_rows<std::uint16_t>, rows, list);
}

void add_leaves(cudaStream_t stream, const Partitioning& bins, const NodeRows& rows,
                const Leaves& leaves) {
  if (leaves.after_splits) find_detours(stream, bins, rows);
  Launch{"add leaves", stream, {blocks_for(rows.rows, kThreads * kLeavesPerThread), rows.trees}}(
      rows.wide_positions ? add_to_margins<std::uint32_t> : add_to_margins<std::uint16_t>, rows,
      leaves);
}

}  // namespace treering::gpu
