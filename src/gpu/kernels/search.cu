#include <cub/block/block_reduce.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#include "gpu/kernels/task_search.cuh"

namespace treering::gpu {
namespace {

constexpr std::uint32_t kSearchWarps = kSearchThreads / kWarp;
constexpr std::uint32_t kWideInBlock = kSearchWarps / 2;  // columns

// A warp keeps the sums of a column with up to this many bins in shared memory. One gap after every
// 8 puts the runs that neighbouring lanes read into different banks.
constexpr std::uint32_t kStagedBins = 256;
constexpr std::uint32_t kGapShift = 3;

struct GappedSums {
  const GradientSum* data;
  std::uint32_t shift;

  __device__ GradientSum operator[](std::uint32_t bin) const { return data[bin + (bin >> shift)]; }
};

struct Threshold {
  GradientSum left;
  std::uint32_t position;
  Missing missing;
};

// Each lane takes a run of bins. It scores only its most promising threshold exactly, and then
// those whose bounds reach the best of all lanes, of which there are seldom any.
__device__ void search_with_warp(const ColumnSearch& offers, GappedSums sums,
                                 const ScoreBound bound) {
  using Scan = cub::WarpScan<GradientSum>;
  __shared__ Scan::TempStorage storage[kSearchWarps];
  const std::uint32_t bins = offers.column.bins;
  const std::uint32_t first = threadIdx.x % kWarp * blocks_for(bins, kWarp);
  const std::uint32_t end = smaller(first + blocks_for(bins, kWarp), bins);
  GradientSum own;
  for (std::uint32_t bin = first; bin < end; ++bin) own += sums[bin];
  GradientSum through;
  GradientSum present;
  Scan(storage[threadIdx.x / kWarp]).InclusiveSum(own, through, present);
  const GradientSum missing = offers.column.has_missing ? offers.total - present : GradientSum{};

  // Those of ColumnSearch::try_bin, less the ones at empty bins that lose a tie to a neighbour.
  const auto for_each_threshold = [&](auto visit) {
    GradientSum before = through - own;
    for (std::uint32_t bin = first; bin < end; ++bin) {
      const GradientSum sum = sums[bin];
      const bool filled = sum != GradientSum{};
      if (filled) visit(Threshold{before + sum, bin + 1, Missing::kRight});
      if (missing != GradientSum{} && (filled || bin + 1 == bins))
        visit(Threshold{before + missing, bin, Missing::kLeft});
      before += sum;
    }
  };

  Threshold promising{};
  std::int32_t highest = -1;
  std::int32_t second_highest = -1;
  for_each_threshold([&](const Threshold& threshold) {
    const std::int32_t its_bound = bound.of(threshold.left, offers.total);
    second_highest = larger(second_highest, smaller(its_bound, highest));
    if (its_bound > highest) promising = threshold;
    highest = larger(highest, its_bound);
  });
  if (highest >= 0) offers.try_threshold(promising.position, promising.left, promising.missing);

  std::int32_t needed = bound.threshold(offers.best.score);
  for (std::uint32_t distance = 1; distance < kWarp; distance *= 2)
    needed = larger(needed, __shfl_xor_sync(kAllLanes, needed, distance));
  if (second_highest < needed) return;
  for_each_threshold([&](const Threshold& threshold) {
    if (bound.of(threshold.left, offers.total) >= needed)
      offers.try_threshold(threshold.position, threshold.left, threshold.missing);
  });
}

// Two warps for each task and column. They subtract together, and then each searches for one node.
__global__ void __launch_bounds__(kSearchThreads, 5) search_wide(Search search) {
  using Reduce = cub::WarpReduce<Candidate>;
  __shared__ Reduce::TempStorage storage[kSearchWarps];
  __shared__ cub::Uninitialized<GradientSum[2][kStagedBins + (kStagedBins >> kGapShift)]>
      staging[kWideInBlock];
  __shared__ cub::Uninitialized<SplitRule> rules[kSearchWarps];
  const std::uint32_t warp = threadIdx.x / kWarp;
  const std::uint32_t side = warp % 2;
  const std::uint32_t blocks = blocks_for(search.columns.wide.count, kWideInBlock);
  const std::uint32_t task = blockIdx.x / blocks;
  const std::uint32_t place = blockIdx.x % blocks * kWideInBlock + warp / 2;
  if (search.tasks.data[task].is_empty()) return;
  const std::uint32_t index = search.columns.wide.at(search.tasks.data[task].tree, place);
  const TaskColumn sums(search, task, index == kNone ? 0 : index);
  auto& staged = staging[warp / 2].Alias();
  const bool fits = sums.column().bins <= kStagedBins;
  if (threadIdx.x % kWarp == 0) rules[warp].Alias() = sums.rule_for(side);
  if (index != kNone) {
    sums.subtract<4>(threadIdx.x % (2 * kWarp), 2 * kWarp, search.has_children || !fits,
                     [&](std::uint32_t bin, GradientSum first, GradientSum second) {
                       if (!fits) return;
                       staged[0][bin + (bin >> kGapShift)] = first;
                       staged[1][bin + (bin >> kGapShift)] = second;
                     });
  }
  __syncthreads();

  Candidate best;
  if (index != kNone && sums.is_allowed(side)) {
    best = sums.search(side, rules[warp].Alias(), [&](const ColumnSearch& offers) {
      search_with_warp(offers,
                       fits ? GappedSums{staged[side], kGapShift} : GappedSums{offers.bins, 31},
                       sums.rules().bound);
    });
    best = Reduce(storage[warp]).Reduce(best, Better{});
  }
  if (threadIdx.x % kWarp == 0 && place < search.columns.wide.count)
    candidate_of(search, task, side, search.columns.runs.count + place) = best;
}

// A thread for each task and column.
__global__ void __launch_bounds__(kSearchThreads, 2) search_narrow(Search search) {
  using Reduce = cub::BlockReduce<Candidate, kSearchThreads>;
  __shared__ Reduce::TempStorage storage[2];
  const SearchColumns& columns = search.columns;
  const std::uint32_t task = blockIdx.x / columns.narrow_blocks();
  const std::uint32_t block = blockIdx.x % columns.narrow_blocks();
  if (search.tasks.data[task].is_empty()) return;
  const std::uint32_t index = columns.narrow.at(0, block * kSearchThreads + threadIdx.x);
  const TaskColumn sums(search, task, index == kNone ? 0 : index);
  if (index != kNone) sums.subtract(0, 1);
#pragma unroll 1
  for (std::uint32_t side = 0; side < 2; ++side) {
    Candidate best;
    if (index != kNone && sums.is_allowed(side)) {
      best = sums.search(side, sums.rule_for(side), [](const ColumnSearch& offers) {
        if (offers.column.categorical) return offers.try_one_against_rest();
        offers.try_all_thresholds(offers.sum_missing());
      });
    }
    best = Reduce(storage[side]).Reduce(best, Better{});
    if (threadIdx.x == 0)
      candidate_of(search, task, side, columns.runs.count + columns.wide.count + block) = best;
  }
}

// A block for each node.
__global__ void __launch_bounds__(kSearchThreads) pick_splits(Search search) {
  __shared__ std::uint32_t run_length;
  __shared__ std::uint32_t run;
  const SearchColumns& columns = search.columns;
  const std::size_t id = blockIdx.x;
  const Task& task = search.tasks.data[id / 2];
  if (task.is_empty()) return;
  Candidate best;
  for (std::uint32_t i = threadIdx.x; i < columns.candidates(); i += kSearchThreads)
    best = Better{}(best, search.candidates[id * columns.candidates() + i]);
  best = cub::BlockReduce<Candidate, kSearchThreads>().Reduce(best, Better{});
  std::uint16_t* const categories = search.categories + id * search.max_categories;
  if (threadIdx.x == 0) {
    FoundSplit found{best, 0, best.position};
    run_length = 0;
    if (best.found()) {
      found.column = search.layout.column_of_feature[best.feature];
      const Column column = search.layout.columns[found.column];
      if (is_one_against_rest(column, search.tasks.rules[task.tree].node.split)) {
        found.size = 1;
        categories[0] = static_cast<std::uint16_t>(best.position);
      } else if (column.categorical) {
        run_length = best.position;
        run = count_up_to(columns.runs.data, columns.runs.count, found.column) - 1;
      }
    }
    search.found[id] = found;
  }
  __syncthreads();
  for (std::uint32_t i = threadIdx.x; i < run_length; i += kSearchThreads)
    categories[i] = search.run_lists[(id * columns.runs.count + run) * search.max_categories + i];
}

}  // namespace

void find_splits(cudaStream_t stream, const Search& search) {
  const std::uint32_t tasks = search.tasks.count;
  Launch{"search columns", stream, tasks * blocks_for(search.columns.wide.count, kWideInBlock),
         kSearchThreads}(search_wide, search);
  Launch{"search narrow columns", stream, tasks * search.columns.narrow_blocks(), kSearchThreads}(
      search_narrow, search);
  Launch{"search categories", stream, tasks * search.columns.runs.count}(category_kernel(), search);
  Launch{"pick splits", stream, 2 * tasks, kSearchThreads}(pick_splits, search);
}

void load_search_kernels() {
  for (const SearchKernel kernel : {search_wide, search_narrow, category_kernel(), pick_splits}) {
    cudaFuncAttributes ignored{};
    check(cudaFuncGetAttributes(&ignored, kernel), "load a kernel");
  }
}

}  // namespace treering::gpu
