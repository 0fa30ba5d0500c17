#pragma once

// Follows rows through a tree's latest splits. The tree is blockIdx.y.

#include "gpu/kernels/common.cuh"
#include "gpu/kernels/growing_trees.h"

namespace treering::gpu {

inline constexpr std::uint32_t kRowsInFlight = 8;  // for each thread

template <class Position>
__device__ Position* positions_of(const NodeRows& rows) {
  return static_cast<Position*>(rows.positions) + blockIdx.y * rows.row_stride;
}

__device__ inline Route load_route(const Route* at) {
  const ulonglong2 words = __ldg(reinterpret_cast<const ulonglong2*>(at));
  return {words.x, static_cast<std::uint32_t>(words.y), static_cast<std::uint32_t>(words.y >> 32)};
}

// A thread has the rows `first`, `first` + kThreads and so on, which one register can address.
template <class Position, std::uint32_t kCount>
__device__ void load_positions(const NodeRows& rows, std::uint32_t first,
                               std::uint32_t (&nodes)[kCount]) {
  const Position* const positions = positions_of<Position>(rows) + first;
#pragma unroll
  for (std::uint32_t i = 0; i < kCount; ++i) nodes[i] = 0;
  if (rows.all_at_root) return;
#pragma unroll
  for (std::uint32_t i = 0; i < kCount; ++i) nodes[i] = positions[i * kThreads];
}

// Follows kRowsInFlight of a thread's rows through the latest splits. Each stage is a loop of its
// own, so that its loads are in flight together. Unless `kMixed`, all cells are bytes and no route
// has a set.
template <bool kMixed>
__device__ void descend(const NodeRows& rows, std::uint32_t first, std::uint32_t* nodes) {
  Route routes[kRowsInFlight];
  std::uint32_t cells[kRowsInFlight];
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsInFlight; ++i) {
    routes[i] = load_route(rows.routes + rows.index(blockIdx.y, nodes[i]));
    const std::uint64_t address =
        routes[i].address_of(smaller(first + i * kThreads, rows.rows - 1));
    if (kMixed && routes[i].has(Route::kTwoBytes)) {
      cells[i] = __ldg(reinterpret_cast<const std::uint16_t*>(address));
    } else {
      cells[i] = __ldg(reinterpret_cast<const std::uint8_t*>(address));
    }
  }
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsInFlight; ++i) {
    std::uint32_t right = routes[i].is_in_range(cells[i]) ? 1 : 0;
    if (kMixed && routes[i].has(Route::kHasSet)) {
      const std::size_t set = std::size_t{rows.index(blockIdx.y, nodes[i])} * rows.set_words;
      right = __ldg(rows.right_sets + set + cells[i] / 32) >> cells[i] % 32 & 1;
    }
    nodes[i] = routes[i].left + right;
  }
}

// Calls `visit(position, mixed)` with values of the types that suit the rows.
template <class Visit>
void with_types(const NodeRows& rows, Visit visit) {
  const auto with_position = [&](auto mixed) {
    rows.wide_positions ? visit(std::uint32_t{}, mixed) : visit(std::uint16_t{}, mixed);
  };
  rows.has_two_bytes || rows.set_words > 0 ? with_position(std::true_type{})
                                           : with_position(std::false_type{});
}

}  // namespace treering::gpu
