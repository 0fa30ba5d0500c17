#pragma once

// Sums over places, for the kernels that read ordered rows.

#include <cub/block/block_reduce.cuh>

#include "gpu/kernels/common.cuh"
#include "gpu/kernels/ordering.h"
#include "learn/objectives/query_pairs.h"

namespace treering::gpu {

// The query of a thread that has no row.
inline constexpr std::uint32_t kNoQuery = UINT32_MAX;

// Adds a value to its query's sum. All lanes of a warp call it together, for consecutive places, so
// each query in the warp takes one atomic. Lanes with `kNoQuery` pass 0 and any pointer.
__device__ inline void add_by_query(std::int64_t* sum, std::uint32_t query, std::int64_t value) {
  if (!__any_sync(kAllLanes, value != 0)) return;
  const std::uint32_t lane = threadIdx.x % kWarp;
  for (std::uint32_t step = 1; step < kWarp; step *= 2) {
    const std::int64_t later = __shfl_down_sync(kAllLanes, value, step);
    if (__shfl_down_sync(kAllLanes, query, step) == query && lane + step < kWarp) value += later;
  }
  const std::uint32_t earlier = __shfl_up_sync(kAllLanes, query, 1);
  if (value != 0 && (lane == 0 || earlier != query)) add_global(sum, value);
}

// The first place from `begin` on that has the key of `place`. Most ties are short, so the search
// doubles its reach before it bisects.
__device__ inline std::uint32_t first_of_tie(const std::uint32_t* keys, std::uint32_t begin,
                                             std::uint32_t place) {
  const std::uint32_t key = keys[place];
  std::uint32_t reach = 1;
  while (reach <= place - begin && keys[place - reach] == key) reach *= 2;
  const std::uint32_t earliest = place - smaller(reach - 1, place - begin);
  return earliest + count_up_to(keys + earliest, place - earliest, key - 1);
}

template <class Term>
__device__ RunningSum running_term(const Term& term, std::uint32_t place) {
  const auto [first, second] = term(place);
  return {static_cast<std::uint64_t>(first), static_cast<std::uint64_t>(second)};
}

template <class Term>
__global__ void total_blocks(Term term, std::uint32_t places, std::uint32_t per_block,
                             RunningSums sums) {
  const std::uint32_t end = smaller(places, (blockIdx.x + 1) * per_block);
  RunningSum total{};
  for (std::uint32_t place = blockIdx.x * per_block + threadIdx.x; place < end; place += kThreads)
    total = total + running_term(term, place);
  total = cub::BlockReduce<RunningSum, kThreads>().Sum(total);
  if (threadIdx.x == 0) sums.block_totals[blockIdx.x] = total;
}

template <class Term>
__global__ void scan_blocks(Term term, std::uint32_t places, std::uint32_t per_block,
                            RunningSums sums) {
  using Scan = cub::BlockScan<RunningSum, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage storage;
  RunningSum own{};
  for (std::uint32_t block = threadIdx.x; block < blockIdx.x; block += kThreads)
    own = own + sums.block_totals[block];
  RunningSum earlier{};
  Scan(storage).InclusiveSum(own, own, earlier);
  if (thread_index() == 0) sums.before[0] = {};
  const std::uint32_t end = smaller(places, (blockIdx.x + 1) * per_block);
  for (std::uint32_t first = blockIdx.x * per_block; first < end; first += kThreads) {
    const std::uint32_t place = first + threadIdx.x;
    own = place < end ? running_term(term, place) : RunningSum{};
    RunningSum total{};
    __syncthreads();
    Scan(storage).InclusiveSum(own, own, total);
    if (place < end) sums.before[place + 1] = earlier + own;
    earlier = earlier + total;
  }
}

// Fills `sums` from `term(place)`, which returns a pair of integers. Each block takes one run of
// places: the first launch totals the runs, and the second scans them.
template <class Term>
void sum_along(cudaStream_t stream, Term term, std::uint32_t places, RunningSums sums) {
  if (places == 0) return;
  const std::uint32_t per_block =
      larger(blocks_for(places, RunningSums::kMaxBlocks * kThreads), 4U) * kThreads;
  const Launch launch{"sum along the order", stream, blocks_for(places, per_block)};
  launch(total_blocks<Term>, term, places, per_block, sums);
  launch(scan_blocks<Term>, term, places, per_block, sums);
}

// A term for `sum_along`: the relevant rows, for map.
struct HitsAtPlace {
  Queries queries;
  const std::uint32_t* order;
  const float* labels;

  __device__ Hits operator()(std::uint32_t place) const {
    return Hits::at(place - queries.rows_of(queries.query_of(place)).begin, labels[order[place]]);
  }
};

}  // namespace treering::gpu
