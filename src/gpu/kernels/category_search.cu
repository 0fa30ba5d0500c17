// The search for a run of ordered categories. A run starts at either end of the order and has a
// limited length, so of many categories only those near the ends are sorted.

#include <cub/block/block_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#include "gpu/kernels/task_search.cuh"

namespace treering::gpu {
namespace {

constexpr std::uint64_t kLastKey = UINT64_MAX;

__device__ bool is_before(const OrderedCategory& a, const OrderedCategory& b) {
  return a.key == b.key ? a.code < b.code : a.key < b.key;
}

// With a thread for each item, counting the smaller ones takes far fewer barriers than a network.
__device__ void sort_by_counting(OrderedCategory* items, std::uint32_t count) {
  OrderedCategory own{};
  std::uint32_t rank = 0;
  if (threadIdx.x < count) {
    own = items[threadIdx.x];
#pragma unroll 4
    for (std::uint32_t i = 0; i < count; ++i) rank += is_before(items[i], own) ? 1 : 0;
  }
  __syncthreads();
  if (threadIdx.x < count) items[rank] = own;
  __syncthreads();
}

// The items must differ. Many take a bitonic network in which every exchange puts the smaller
// first, so any length will do. CUB's block sorts need the length at compile time, and a node sees
// from 1 to 65,535 categories.
__device__ void sort_with_block(OrderedCategory* items, std::uint32_t count) {
  __syncthreads();
  if (count <= kThreads) return sort_by_counting(items, count);
  for (std::uint32_t span = 2; span / 2 < count; span *= 2) {
    for (std::uint32_t half = span / 2; half > 0; half /= 2) {
      const std::uint32_t flip = half == span / 2 ? span - 1 : half;
      for (std::uint32_t i = threadIdx.x; i < count; i += kThreads) {
        const std::uint32_t j = i ^ flip;
        if (j < i || j >= count) continue;
        const OrderedCategory a = items[i];
        const OrderedCategory b = items[j];
        if (is_before(a, b)) continue;
        items[i] = b;
        items[j] = a;
      }
      __syncthreads();
    }
  }
}

// Calls `visit(category)` for this thread's share of those that the node has seen.
template <class Visit>
__device__ void for_each_category(const ColumnSearch& offers, Visit visit) {
  for (std::uint32_t bin = threadIdx.x; bin < offers.column.bins; bin += kThreads) {
    const GradientSum sum = offers.bins[bin];
    if (sum.hessian <= 0) continue;
    const auto bits = std::bit_cast<std::uint64_t>(offers.rule.unconstrained_weight(sum) + 0.0);
    visit(OrderedCategory{bits ^ ((0 - (bits >> 63)) | std::uint64_t{1} << 63), bin});
  }
}

// No run has a category that is after `low` and before `high`.
struct Ends {
  OrderedCategory low{kLastKey, 0};
  OrderedCategory high{0, 0};
};

// If `length` threads each have a category up to some bound, the first `length` of all are too.
__device__ Ends find_ends(const ColumnSearch& offers, std::uint32_t length, OrderedCategory* room) {
  // A thread with no category takes one that is beyond all, and unlike the other threads'.
  Ends own{{kLastKey, threadIdx.x}, {0, threadIdx.x}};
  if (offers.column.bins <= 2 * kThreads || length > kThreads) return {};
  for_each_category(offers, [&](const OrderedCategory& category) {
    if (is_before(category, own.low)) own.low = category;
    if (is_before(own.high, category)) own.high = category;
  });
  room[threadIdx.x] = own.low;
  room[kThreads + threadIdx.x] = own.high;
  sort_with_block(room, kThreads);
  sort_with_block(room + kThreads, kThreads);
  const Ends ends{room[length - 1], room[2 * kThreads - length]};
  __syncthreads();
  return ends;
}

// The categories near the ends, in order.
struct Order {
  OrderedCategory* items;
  std::uint32_t count;

  __device__ OrderedCategory* run(std::uint32_t pass, std::uint32_t length) const {
    return pass == 0 ? items : items + (count - length);
  }
  __device__ std::uint32_t code(std::uint32_t pass, std::uint32_t i) const {
    return items[pass == 0 ? i : count - 1 - i].code;
  }
};

// `spare` has room for all of the column's categories, if shared memory does not.
__device__ Order order_ends(const ColumnSearch& offers, std::uint32_t length,
                            OrderedCategory* spare) {
  __shared__ OrderedCategory near[kCategoriesInShared];
  __shared__ std::uint32_t count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  const Ends ends = find_ends(offers, length, near);
  for_each_category(offers, [&](const OrderedCategory& category) {
    if (is_before(ends.low, category) && is_before(category, ends.high)) return;
    const std::uint32_t at = atomicAdd(&count, 1);
    if (at < kCategoriesInShared) near[at] = category;
    if (offers.column.bins > kCategoriesInShared) spare[at] = category;
  });
  __syncthreads();
  const Order order{count <= kCategoriesInShared ? near : spare, count};
  sort_with_block(order.items, order.count);
  return order;
}

// One warp tries the runs from one end.
__device__ void try_runs(const ColumnSearch& offers, const Order& order, std::uint32_t pass,
                         std::uint32_t longest) {
  using Scan = cub::WarpScan<GradientSum>;
  __shared__ Scan::TempStorage storage[2];
  GradientSum before;
  for (std::uint32_t first = 0; first < longest; first += kWarp) {
    const std::uint32_t i = first + threadIdx.x % kWarp;
    const GradientSum own = i < longest ? offers.bins[order.code(pass, i)] : GradientSum{};
    GradientSum through;
    GradientSum all;
    Scan(storage[pass]).InclusiveSum(own, through, all);
    if (i < longest) offers.try_run(pass, i + 1, before + through);
    before += all;
    __syncwarp();
  }
}

// Leaves the best run in `offers.best` of thread 0, and its codes in `list`.
__device__ void search_with_block(const ColumnSearch& offers, OrderedCategory* spare,
                                  std::uint16_t* list) {
  __shared__ std::uint32_t pass;
  __shared__ std::uint32_t length;
  const std::uint32_t longest = longest_run(offers.column, offers.rule);
  if (longest == 0) return;
  const Order order = order_ends(offers, longest, spare);
  if (threadIdx.x < 2 * kWarp)
    try_runs(offers, order, threadIdx.x / kWarp, smaller(order.count, longest));
  offers.best = cub::BlockReduce<Candidate, kThreads>().Reduce(offers.best, Better{});
  if (threadIdx.x == 0) {
    pass = offers.best.pass;
    length = offers.best.found() ? offers.best.position : 0;
  }
  __syncthreads();
  OrderedCategory* const run = order.run(pass, length);
  for (std::uint32_t i = threadIdx.x; i < length; i += kThreads) run[i].key = 0;
  sort_with_block(run, length);
  for (std::uint32_t i = threadIdx.x; i < length; i += kThreads)
    list[i] = static_cast<std::uint16_t>(run[i].code);
}

// A block for each task and column.
__global__ void __launch_bounds__(kThreads) search_categories(Search search) {
  const SearchColumns& columns = search.columns;
  const std::uint32_t task = blockIdx.x / columns.runs.count;
  const std::uint32_t run = blockIdx.x % columns.runs.count;
  if (search.tasks.data[task].is_empty()) return;
  const TaskColumn sums(search, task, columns.runs.data[run]);
  sums.subtract(threadIdx.x, kThreads);
#pragma unroll 1
  for (std::uint32_t side = 0; side < 2; ++side) {
    __syncthreads();
    Candidate best;
    if (sums.is_allowed(side)) {
      const std::size_t list = (2 * std::size_t{task} + side) * columns.runs.count + run;
      best = sums.search(side, sums.rule_for(side), [&](const ColumnSearch& offers) {
        search_with_block(
            offers, search.order + std::size_t{task} * columns.places + columns.first_places[run],
            search.run_lists + list * search.max_categories);
      });
    }
    if (threadIdx.x == 0) candidate_of(search, task, side, run) = best;
  }
}

}  // namespace

SearchKernel category_kernel() { return search_categories; }

}  // namespace treering::gpu
