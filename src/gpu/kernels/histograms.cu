#include "gpu/kernels/common.cuh"
#include "gpu/kernels/histograms.h"

namespace treering::gpu {
namespace {

constexpr std::uint32_t kBlockThreads = 1024;
constexpr std::uint32_t kBlockWarps = kBlockThreads / kWarp;
constexpr std::uint32_t kSmallestShare = 1024;  // rows; each share costs a flush
constexpr std::uint32_t kRowsForOneWarp = 64;
// Each group reads all entries, so beyond this many, global atomics are cheaper.
constexpr std::uint32_t kMostSparseGroups = 8;

struct Work {
  Layout layout;
  BinnedRows rows;
  RowLists lists;
  HistogramBatch batch;
  std::uint32_t rows_for_shared;
};

// Some of one node's rows, and the threads that share them.
struct Segment {
  std::uint32_t list;
  std::uint32_t begin;
  std::uint32_t end;
  GradientSum* histogram;
  std::uint32_t thread;
  std::uint32_t threads;
};

extern __shared__ std::uint32_t shared_sums[];

__global__ void plan_batch(RowLists lists, HistogramBatch batch) {
  write_starts(batch.starts, batch.count, [&](std::uint32_t i) {
    const auto [begin, end] = lists.ranges[batch.nodes[i].node];
    return end - begin;
  });
}

// The batch's rows are cut into equal shares, whatever nodes they belong to. `Sums` has
// `add<in shared memory>(segment)`, `flush(histogram)`, and the number of `words()` that it uses.
template <class Sums>
__device__ void sum_share(const Work& work, const Sums& sums) {
  const HistogramBatch& batch = work.batch;
  const std::uint32_t total = batch.starts[batch.count];
  const std::uint32_t share = larger(total / gridDim.y + 1, std::uint32_t{kSmallestShare});
  std::uint32_t at = blockIdx.y * share;
  if (at >= total) return;
  const std::uint32_t end = smaller(at + share, total);
  bool cleared = false;
  for (std::uint32_t i = count_up_to(batch.starts, batch.count, at) - 1; at < end; ++i) {
    const std::uint32_t first = at;
    at = smaller(batch.starts[i + 1], end);
    const std::uint32_t size = at - first;
    // Small nodes go to one warp each, so that many are under way at once.
    const bool small = size < kRowsForOneWarp;
    if (small && i % kBlockWarps != threadIdx.x / kWarp) continue;
    const NodeRows node = batch.nodes[i];
    const std::uint32_t begin = work.lists.ranges[node.node].begin + (first - batch.starts[i]);
    const std::uint32_t threads = small ? kWarp : kBlockThreads;
    const Segment segment{node.list,
                          begin,
                          begin + size,
                          batch.histograms + std::size_t{i} * work.layout.slots,
                          threadIdx.x & (threads - 1),
                          threads};
    if (small || size < work.rows_for_shared) {
      sums.template add<false>(segment);
      continue;
    }
    for (std::uint32_t word = threadIdx.x; !cleared && word < sums.words(); word += kBlockThreads) {
      shared_sums[word] = 0;
    }
    cleared = true;
    __syncthreads();
    sums.template add<true>(segment);
    __syncthreads();
    sums.flush(segment.histogram);
  }
}

__device__ std::int64_t* part_of(GradientSum& sum, std::uint32_t part) {
  return part == 0 ? &sum.gradient : &sum.hessian;
}

// One panel. Shared memory is [bin][part][word][column], so each column has a bank of its own. A
// thread takes a row, and lane l visits column s ^ l in step s. The lanes of a warp therefore never
// meet in a bank, however skewed the data is. `kParts` is 2, or 1 with the part in blockIdx.z.
template <std::uint32_t kParts>
struct DenseSums {
  static constexpr std::uint32_t kPartWords = 2 * kPanelColumns;
  static constexpr std::uint32_t kBinWords = kParts * kPartWords;
  static constexpr std::uint32_t kRowWords = kPanelColumns / 4;

  const Work& work;
  std::uint32_t slots_in_column;

  __device__ std::uint32_t words() const { return slots_in_column * kBinWords; }
  __device__ std::uint32_t first_column() const { return blockIdx.x * kPanelColumns; }

  // Byte s of the result is the bin of column s ^ lane. Registers cannot be indexed at run time.
  __device__ void load_for_lane(std::uint32_t row, std::uint32_t lane,
                                std::uint32_t (&bins)[kRowWords]) const {
    const auto* halves = reinterpret_cast<const uint4*>(work.rows.row_of_panel(blockIdx.x, row));
#pragma unroll
    for (std::uint32_t half = 0; half < 2; ++half) {
      uint4 w = __ldg(halves + (half ^ (lane / 16)));
      if ((lane & 8) != 0) w = {w.z, w.w, w.x, w.y};
      if ((lane & 4) != 0) w = {w.y, w.x, w.w, w.z};
      const std::uint32_t order = 0x3210 ^ (lane % 4 * 0x1111);
      bins[4 * half] = __byte_perm(w.x, 0, order);
      bins[4 * half + 1] = __byte_perm(w.y, 0, order);
      bins[4 * half + 2] = __byte_perm(w.z, 0, order);
      bins[4 * half + 3] = __byte_perm(w.w, 0, order);
    }
  }

  __device__ void add_to_shared(std::uint32_t row, const std::int64_t (&values)[2]) const {
    const std::uint32_t lane = threadIdx.x % kWarp;
    std::uint32_t bins[kRowWords];
    load_for_lane(row, lane, bins);
#pragma unroll
    for (std::uint32_t step = 0; step < kPanelColumns; ++step) {
      // A panel's spare columns add to banks that are never flushed.
      const std::uint32_t bin = bins[step / 4] >> (step % 4 * 8) & 0xFF;
      std::uint32_t* const sum = shared_sums + bin * kBinWords + (step ^ lane);
#pragma unroll
      for (std::uint32_t i = 0; i < kParts; ++i) {
        add_shared(sum + i * kPartWords, kPanelColumns, values[i]);
      }
    }
  }

  __device__ void add_to_global(std::uint32_t row, const std::int64_t (&values)[2],
                                GradientSum* histogram) const {
    const std::uint8_t* const bins = work.rows.row_of_panel(blockIdx.x, row);
    const std::uint32_t count =
        smaller(work.rows.dense_columns - first_column(), std::uint32_t{kPanelColumns});
    for (std::uint32_t column = 0; column < count; ++column) {
      const std::uint32_t first_slot =
          __ldg(&work.layout.columns[first_column() + column].first_slot);
      GradientSum& sum = histogram[first_slot + __ldg(bins + column)];
#pragma unroll
      for (std::uint32_t i = 0; i < kParts; ++i)
        add_global(part_of(sum, blockIdx.z + i), values[i]);
    }
  }

  template <bool kShared>
  __device__ void add(const Segment& segment) const {
    for (std::uint32_t at = segment.begin + segment.thread; at < segment.end;
         at += segment.threads) {
      const std::uint32_t row = work.lists.row(segment.list, at);
      const GradientSum own = work.batch.scale.to_fixed_point(work.batch.gradients[row]);
      const std::int64_t values[2] = {kParts == 2 || blockIdx.z == 0 ? own.gradient : own.hessian,
                                      own.hessian};
      if constexpr (kShared) {
        add_to_shared(row, values);
      } else {
        add_to_global(row, values, segment.histogram);
      }
    }
  }

  // Neighbouring lanes take the parts of two neighbouring bins, which fill a sector.
  __device__ void flush(GradientSum* histogram) const {
    constexpr std::uint32_t kTogether = 2 * kParts;
    constexpr std::uint32_t kBinsAtOnce = kBlockThreads / (kParts * kPanelColumns);
    const std::uint32_t part = threadIdx.x % kParts;
    const std::uint32_t column = threadIdx.x / kTogether % kPanelColumns;
    if (first_column() + column >= work.rows.dense_columns) return;
    const Column& described = work.layout.columns[first_column() + column];
    const std::uint32_t bins = described.bins;
    GradientSum* const out = histogram + described.first_slot;
    // The slot of missing values is never read, so it is left as it is.
    for (std::uint32_t bin =
             threadIdx.x / (kTogether * kPanelColumns) * 2 + threadIdx.x / kParts % 2;
         bin < bins; bin += kBinsAtOnce) {
      const std::int64_t sum =
          take_shared(shared_sums + bin * kBinWords + part * kPartWords + column, kPanelColumns);
      if (sum != 0) add_global(part_of(out[bin], blockIdx.z + part), sum);
    }
  }
};

// One group of the sparse columns' slots. Shared memory is [part][word][slot].
struct SparseSums {
  const Work& work;
  std::uint32_t first_slot;
  std::uint32_t slots;
  std::uint32_t lanes_for_row;

  __device__ std::uint32_t words() const { return 4 * slots; }

  template <bool kShared>
  __device__ void add(const Segment& segment) const {
    for (std::uint32_t at = segment.begin + segment.thread / lanes_for_row; at < segment.end;
         at += segment.threads / lanes_for_row) {
      const std::uint32_t row = work.lists.row(segment.list, at);
      const GradientSum own = work.batch.scale.to_fixed_point(work.batch.gradients[row]);
      const std::uint64_t end = work.rows.starts[row + 1];
      for (std::uint64_t i = work.rows.starts[row] + (segment.thread & (lanes_for_row - 1));
           i < end; i += lanes_for_row) {
        const std::uint32_t slot = __ldg(work.rows.slots + i) - first_slot;
        if (slot >= slots) continue;
        if constexpr (kShared) {
          add_shared(shared_sums + slot, slots, own.gradient);
          add_shared(shared_sums + 2 * slots + slot, slots, own.hessian);
        } else {
          add_global(&segment.histogram[first_slot + slot].gradient, own.gradient);
          add_global(&segment.histogram[first_slot + slot].hessian, own.hessian);
        }
      }
    }
  }

  __device__ void flush(GradientSum* histogram) const {
    const std::uint32_t part = threadIdx.x % 2;
    for (std::uint32_t slot = threadIdx.x / 2; slot < slots; slot += kBlockThreads / 2) {
      const std::int64_t sum = take_shared(shared_sums + 2 * part * slots + slot, slots);
      if (sum != 0) add_global(part_of(histogram[first_slot + slot], part), sum);
    }
  }
};

template <std::uint32_t kParts>
__global__ void __launch_bounds__(kBlockThreads)
    dense_histograms(Work work, std::uint32_t shared_bytes) {
  using Sums = DenseSums<kParts>;
  sum_share(work, Sums{work, shared_bytes / 4 / Sums::kBinWords});
}

__global__ void __launch_bounds__(kBlockThreads)
    sparse_histograms(Work work, std::uint32_t first_slot, std::uint32_t slots_in_group,
                      std::uint32_t lanes_for_row) {
  first_slot += blockIdx.x * slots_in_group;
  sum_share(work,
            SparseSums{work, first_slot, smaller(slots_in_group, work.layout.slots - first_slot),
                       lanes_for_row});
}

auto dense_kernel(const HistogramPlan& plan) {
  return plan.parts_apart ? dense_histograms<1> : dense_histograms<2>;
}

// A block fills a multiprocessor. This is the fewest shares, in up to four waves of blocks, that
// leave few multiprocessors idle.
std::uint32_t shares_for(std::uint32_t groups, std::uint32_t multiprocessors) {
  std::uint32_t shares = 0;
  for (std::uint32_t waves = 1; waves <= 4; ++waves) {
    shares = waves * multiprocessors / groups;
    if (10 * shares * groups >= 9 * waves * multiprocessors) break;
  }
  return larger(shares, 1U);
}

// The limit belongs to the kernel, which other trainings in this process use too.
template <class Kernel>
void allow_all_shared_memory(Kernel kernel) {
  int device = 0;
  int bytes = 0;
  check(cudaGetDevice(&device), "name the device");
  check(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
        "read the size of shared memory");
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
        "reserve shared memory");
}

}  // namespace

HistogramPlan plan_histograms(const HistogramShape& shape, std::uint32_t multiprocessors,
                              std::uint32_t shared_bytes) {
  constexpr std::uint32_t kSlotBytes = sizeof(GradientSum);
  HistogramPlan plan;
  if (shape.panels > 0) {
    const std::uint32_t whole = shape.slots_in_dense_column * kPanelColumns * kSlotBytes;
    plan.parts_apart = whole > shared_bytes;
    const std::uint32_t copies = plan.parts_apart ? 2 : 1;
    plan.dense = {shape.panels, shares_for(shape.panels * copies, multiprocessors)};
    if (whole / copies <= shared_bytes) {
      plan.dense.shared_bytes = whole / copies;
      plan.dense.rows_for_shared = shape.slots_in_dense_column / 2;
    }
    allow_all_shared_memory(dense_kernel(plan));
  }
  if (shape.sparse_slots > 0) {
    const std::uint32_t needed = blocks_for(shape.sparse_slots, shared_bytes / kSlotBytes);
    const std::uint32_t groups = needed <= kMostSparseGroups ? needed : 1;
    plan.sparse = {groups, shares_for(groups, multiprocessors)};
    plan.first_sparse_slot = shape.first_sparse_slot;
    plan.slots_in_group = blocks_for(shape.sparse_slots, groups);
    while (plan.lanes_for_row < kWarp && 4 * plan.lanes_for_row < shape.entries_in_row) {
      plan.lanes_for_row *= 2;
    }
    if (groups == needed) {
      plan.sparse.shared_bytes = plan.slots_in_group * kSlotBytes;
      plan.sparse.rows_for_shared =
          static_cast<std::uint32_t>(shape.sparse_slots / (2 * shape.entries_in_row + 1));
    }
    allow_all_shared_memory(sparse_histograms);
  }
  return plan;
}

void build_histograms(cudaStream_t stream, const HistogramPlan& plan, const Layout& layout,
                      const BinnedRows& rows, const RowLists& lists, const HistogramBatch& batch) {
  const std::size_t bytes = std::size_t{batch.count} * layout.slots * sizeof(GradientSum);
  check(cudaMemsetAsync(batch.histograms, 0, bytes, stream), "clear histograms");
  Launch{"plan histograms", stream, 1}(plan_batch, lists, batch);
  const auto launch = [&](const HistogramLaunch& shape, std::uint32_t copies, auto kernel,
                          auto... arguments) {
    const std::uint32_t shares = smaller(shape.shares, blocks_for(rows.count, kSmallestShare));
    Launch{"build histograms",
           stream,
           {shape.groups, shares, copies},
           kBlockThreads,
           shape.shared_bytes}(kernel, Work{layout, rows, lists, batch, shape.rows_for_shared},
                               arguments...);
  };
  launch(plan.dense, plan.parts_apart ? 2 : 1, dense_kernel(plan), plan.dense.shared_bytes);
  launch(plan.sparse, 1, sparse_histograms, plan.first_sparse_slot, plan.slots_in_group,
         plan.lanes_for_row);
}

}  // namespace treering::gpu
