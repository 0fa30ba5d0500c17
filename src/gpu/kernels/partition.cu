#include "gpu/kernels/common.cuh"
#include "gpu/kernels/partition.h"

namespace treering::gpu {
namespace {

constexpr std::uint32_t kRowsPerThread = 8;
constexpr std::uint32_t kTileRows = kThreads * kRowsPerThread;

// The children start empty, at the two ends of their parent's range.
__global__ void plan_moves(RowLists lists, Moves moves) {
  write_starts(moves.starts, moves.count, [&](std::uint32_t i) {
    const Move& move = moves.moves[i];
    const auto [begin, end] = lists.ranges[move.parent.node];
    lists.ranges[move.left] = {begin, begin};
    lists.ranges[move.right] = {end, end};
    return blocks_for(end - begin, kTileRows);
  });
}

// A block takes one tile of one node, and claims room in each child with one atomic. That needs a
// single pass, and no block waits for another. A tile's rows keep their order, and so stay close.
__global__ void __launch_bounds__(kThreads)
    move_rows(BinnedRows rows, RowLists lists, Moves moves) {
  const std::uint32_t index = count_up_to(moves.starts, moves.count + 1, blockIdx.x) - 1;
  if (index == moves.count) return;
  const Move move = moves.moves[index];
  const RowRange range = lists.ranges[move.parent.node];
  const std::uint32_t tile = range.begin + (blockIdx.x - moves.starts[index]) * kTileRows;
  const std::uint32_t size = smaller(range.end - tile, std::uint32_t{kTileRows});
  const std::uint32_t lane = threadIdx.x % kWarp;
  const std::uint32_t first = (threadIdx.x - lane) * kRowsPerThread + lane;

  // Three loops, so that each one's loads are in flight together.
  std::uint32_t row[kRowsPerThread]{};
  std::uint32_t bin[kRowsPerThread]{};
  std::uint32_t left_lanes[kRowsPerThread];
  std::uint32_t left = 0;
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsPerThread; ++i) {
    if (first + i * kWarp < size) row[i] = lists.row(move.parent.list, tile + first + i * kWarp);
  }
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsPerThread; ++i) {
    if (first + i * kWarp < size) bin[i] = move.condition.bin_of(rows, row[i]);
  }
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsPerThread; ++i) {
    left_lanes[i] = __ballot_sync(
        kAllLanes, first + i * kWarp < size && move.condition.sends_left(bin[i], moves.categories));
    left += __popc(left_lanes[i]);
  }

  std::uint32_t left_before = 0;
  std::uint32_t left_in_tile = 0;
  cub::BlockScan<std::uint32_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>().ExclusiveSum(
      lane == kWarp - 1 ? left : 0, left_before, left_in_tile);
  __shared__ std::uint32_t left_room;
  __shared__ std::uint32_t right_room;
  if (threadIdx.x == 0) {
    const std::uint32_t right_in_tile = size - left_in_tile;
    left_room = atomicAdd(&lists.ranges[move.left].end, left_in_tile);
    right_room = atomicSub(&lists.ranges[move.right].begin, right_in_tile) - right_in_tile;
  }
  __syncthreads();

  std::uint32_t* const out = lists.list(RowLists::list_of_children(move.parent.list));
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsPerThread; ++i) {
    const std::uint32_t at = first + i * kWarp;
    const std::uint32_t before = left_before + __popc(left_lanes[i] & ((1U << lane) - 1));
    const bool goes_left = (left_lanes[i] >> lane & 1) != 0;
    if (at < size) out[goes_left ? left_room + before : right_room + at - before] = row[i];
    left_before += __popc(left_lanes[i]);
  }
}

}  // namespace

void partition(cudaStream_t stream, const BinnedRows& rows, const RowLists& lists,
               const Moves& moves) {
  if (moves.count == 0) return;
  Launch{"plan a partition", stream, 1}(plan_moves, lists, moves);
  const std::uint32_t most_tiles = rows.count / kTileRows + smaller(moves.count, rows.count);
  Launch{"partition rows", stream, most_tiles}(move_rows, rows, lists, moves);
}

}  // namespace treering::gpu
