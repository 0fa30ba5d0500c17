#include "gpu/kernels/common.cuh"
#include "gpu/kernels/gradient_sums.cuh"
#include "gpu/kernels/histograms.h"

namespace treering::gpu {
namespace {

constexpr std::uint32_t kBlockThreads = 1024;
constexpr std::uint32_t kBlockWarps = kBlockThreads / kWarp;
constexpr std::uint32_t kSmallestShare = 64;  // rows
constexpr std::uint32_t kRowsForOneWarp = 8;

// Some of one node's rows, and the threads that share them.
struct Segment {
  const std::uint32_t* list;
  std::uint32_t begin;
  std::uint32_t end;
  std::uint32_t tree;
  const GradientPair* gradients;
  FloatScale scale;
  GradientSum* histogram;
  std::uint32_t thread;
  std::uint32_t threads;

  __device__ std::uint32_t row(std::uint32_t at) const {
    return list == nullptr ? at : __ldg(list + at);
  }
  __device__ GradientPair gradient(std::uint32_t row) const {
    const float2 pair = __ldg(reinterpret_cast<const float2*>(gradients) + row);
    return {pair.x, pair.y};
  }
};

extern __shared__ std::uint32_t shared_sums[];

__global__ void __launch_bounds__(kBlockThreads)
    list_jobs(NodeRows rows, HistogramBatch batch, bool by_rows) {
  // The high half counts jobs, and the low half their rows.
  using Scan = cub::BlockScan<std::uint64_t, kBlockThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage storage;
  std::uint64_t before = 0;
  for (std::uint32_t first = 0; first < batch.tasks.count; first += kBlockThreads) {
    HistogramJob job{nullptr, first + threadIdx.x, 0};
    std::uint32_t size = 0;
    if (job.task < batch.tasks.count && !batch.tasks.data[job.task].is_empty()) {
      Task& task = batch.tasks.data[job.task];
      const auto rows_of = [&](std::uint32_t side) {
        const auto [begin, end] = rows.range(task.tree, task.nodes[side].node);
        return end - begin;
      };
      std::uint32_t summed = task.summed;
      if (by_rows && task.has_two()) task.summed = summed = rows_of(1) < rows_of(0) ? 1 : 0;
      job = {rows.list(task.tree, task.nodes[summed].node), job.task, task.tree};
      size = rows_of(summed);
    }
    std::uint64_t own = size == 0 ? 0 : std::uint64_t{1} << 32 | size;
    std::uint64_t all = 0;
    Scan(storage).ExclusiveSum(own, own, all);
    if (size > 0) {
      batch.jobs[(before + own) >> 32] = job;
      batch.starts[(before + own) >> 32] = static_cast<std::uint32_t>(before + own);
    }
    before += all;
    __syncthreads();
  }
  if (threadIdx.x != 0) return;
  *batch.job_count = static_cast<std::uint32_t>(before >> 32);
  batch.starts[before >> 32] = static_cast<std::uint32_t>(before);
}

// The batch's rows are cut into equal shares, whatever nodes and trees they belong to. A segment
// with fewer than `rows_for_shared` rows adds straight to global memory.
template <class Sums>
__device__ void sum_share(const HistogramBatch& batch, std::uint32_t rows_for_shared,
                          const Sums& sums) {
  const std::uint32_t jobs = *batch.job_count;
  const std::uint32_t total = batch.starts[jobs];
  const std::uint32_t share = larger(total / gridDim.y + 1, std::uint32_t{kSmallestShare});
  std::uint32_t at = blockIdx.y * share;
  if (at >= total) return;
  const std::uint32_t end = smaller(at + share, total);
  bool cleared = false;
  for (std::uint32_t i = count_up_to(batch.starts, jobs, at) - 1; at < end; ++i) {
    const std::uint32_t first = at;
    at = smaller(batch.starts[i + 1], end);
    const std::uint32_t size = at - first;
    // Small nodes go to one warp each, so that many are under way at once.
    const bool small = size < kRowsForOneWarp;
    if (small && i % kBlockWarps != threadIdx.x / kWarp) continue;
    const HistogramJob job = batch.jobs[i];
    const TreeRules& rules = batch.tasks.rules[job.tree];
    const std::uint32_t threads = small ? kWarp : kBlockThreads;
    const Segment segment{job.rows,
                          first - batch.starts[i],
                          at - batch.starts[i],
                          job.tree,
                          batch.gradients.output(rules.output),
                          rules.scale,
                          batch.histograms + std::size_t{job.task} * batch.slots,
                          threadIdx.x & (threads - 1),
                          threads};
    if (small || size < rows_for_shared) {
      sums.add_to_global(segment);
      continue;
    }
    for (std::uint32_t word = threadIdx.x; !cleared && word < sums.words(); word += kBlockThreads) {
      shared_sums[word] = 0;
    }
    cleared = true;
    __syncthreads();
    sums.add_to_shared(segment);
    __syncthreads();
    sums.flush(segment, size == batch.starts[i + 1] - batch.starts[i]);
  }
}

__device__ std::int64_t* part_of(GradientSum& sum, std::uint32_t part) {
  return part == 0 ? &sum.gradient : &sum.hessian;
}

// Adds to two 64-bit sums as `add_shared` does, with both low words in flight at once.
__device__ void add_both(std::uint32_t* first, std::uint32_t* second, std::uint32_t stride,
                         GradientSum value) {
  const std::uint64_t a = value.gradient;
  const std::uint64_t b = value.hessian;
  const std::uint32_t old_a = atomicAdd(first, static_cast<std::uint32_t>(a));
  const std::uint32_t old_b = atomicAdd(second, static_cast<std::uint32_t>(b));
  atomicAdd(first + stride, static_cast<std::uint32_t>((a + old_a) >> 32));
  atomicAdd(second + stride, static_cast<std::uint32_t>((b + old_b) >> 32));
}

// One panel, which is blockIdx.x. Shared memory is [bin][low or high word][part][place], so each
// place has banks of its own. A thread takes a row, and lane l visits place s ^ l in step s. Where
// a panel is narrower than a warp, the lanes that share a place take its parts and words at
// different times. Lanes therefore never meet in a bank, however skewed the data is.
template <class Cell, std::uint32_t kWidth>
struct PanelSums {
  using Row = PanelRow<Cell, kWidth>;

  static constexpr std::uint32_t kHighWord = 2 * kWidth;
  static constexpr std::uint32_t kBinWords = 2 * kHighWord;
  static constexpr std::uint32_t kCellsInWord = 4 / sizeof(Cell);

  const Panels& panels;

  __device__ std::uint32_t words() const { return panels.codes * kBinWords; }

  // Registers cannot be indexed at run time, so each lane permutes its row: cell s of the result is
  // the bin of place s ^ lane. `load` swaps the halves of a 32-byte row, and `permute` does the
  // rest.
  __device__ static Row load(const Row* at, std::uint32_t lane) {
    if constexpr (Row::kWords == 2) {
      const uint2 a = __ldcs(reinterpret_cast<const uint2*>(at));
      return {{a.x, a.y}};
    } else if constexpr (Row::kWords == 4) {
      const uint4 a = __ldcs(reinterpret_cast<const uint4*>(at));
      return {{a.x, a.y, a.z, a.w}};
    } else {
      const std::uint32_t half = lane / (kWidth / 2) % 2;
      const uint4 a = __ldcs(reinterpret_cast<const uint4*>(at) + half);
      const uint4 b = __ldcs(reinterpret_cast<const uint4*>(at) + (half ^ 1));
      return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
    }
  }

  __device__ static Row permute(Row row, std::uint32_t lane) {
#pragma unroll
    for (std::uint32_t distance = 1; distance < smaller(Row::kWords, 4U); distance *= 2) {
      const Row old = row;
      const bool swap = (lane / kCellsInWord & distance) != 0;
#pragma unroll
      for (std::uint32_t i = 0; i < Row::kWords; ++i)
        row.words[i] = swap ? old.words[i ^ distance] : old.words[i];
    }
    const std::uint32_t order = 0x3210 ^ (lane % kCellsInWord * sizeof(Cell) * 0x1111);
#pragma unroll
    for (std::uint32_t& word : row.words) word = __byte_perm(word, 0, order);
    return row;
  }

  // The first word that a lane adds to in a step. Padding adds to sums that are never flushed, and
  // so do missing values.
  __device__ static std::uint32_t word_of(const Row& bins, std::uint32_t step, std::uint32_t lane) {
    const std::uint32_t bin = static_cast<Cell>(bins.words[step / kCellsInWord] >>
                                                (step % kCellsInWord * 8 * sizeof(Cell)));
    return bin * kBinWords + (step ^ lane % kHighWord);
  }

  __device__ static void add_row(const Row& bins, GradientSum value, std::uint32_t lane) {
    if ((lane & kWidth) != 0) value = {value.hessian, value.gradient};
    if constexpr (kHighWord < kWarp) {
      add_staggered(bins, value, lane);
    } else {
#pragma unroll
      for (std::uint32_t step = 0; step < kWidth; ++step) {
        const std::uint32_t first = word_of(bins, step, lane);
        add_both(shared_sums + first,
                 shared_sums + (kWidth == kWarp ? first + kWidth : first ^ kWidth), kHighWord,
                 value);
      }
    }
  }

  // The low words of 8 places fill only half the banks. So the upper lanes run one turn late, and
  // add to low words while the lower lanes add to high ones.
  __device__ static void add_staggered(const Row& bins, GradientSum value, std::uint32_t lane) {
    const bool late = lane >= kHighWord;
    const std::uint64_t parts[2] = {static_cast<std::uint64_t>(value.gradient),
                                    static_cast<std::uint64_t>(value.hessian)};
    std::uint32_t old[2] = {};
#pragma unroll
    for (std::uint32_t turn = 0; turn <= 2 * kWidth; ++turn) {
      const bool high = late == (turn % 2 == 0);
      const bool idle = turn == 0 ? late : turn == 2 * kWidth && !late;
      const std::uint32_t early_word = word_of(bins, smaller(turn / 2, kWidth - 1), lane);
      const std::uint32_t late_word = word_of(bins, (larger(turn, 1U) - 1) / 2, lane);
      const std::uint32_t word = (late ? late_word : early_word) + (high ? kHighWord : 0);
#pragma unroll
      for (std::uint32_t part = 0; part < 2; ++part) {
        // Either way, the upper half of this plus the last result is what is to be added.
        const std::uint64_t term = idle ? 0 : high ? parts[part] : parts[part] << 32;
        old[part] = atomicAdd(shared_sums + (word ^ part * kWidth),
                              static_cast<std::uint32_t>((term + old[part]) >> 32));
      }
    }
  }

  // The next row's bins and gradient, and the number of the row after it, load during the adds.
  __device__ void add_to_shared(const Segment& segment) const {
    const std::uint32_t lane = threadIdx.x % kWarp;
    const auto* const rows =
        reinterpret_cast<const Row*>(panels.cells_of(segment.tree, blockIdx.x));
    std::uint32_t at = segment.begin + threadIdx.x;
    if (at >= segment.end) return;
    std::uint32_t row = segment.row(at);
    Row next_bins = load(rows + row, lane);
    GradientPair next_gradient = segment.gradient(row);
    if (at + kBlockThreads < segment.end) row = segment.row(at + kBlockThreads);
    for (; at < segment.end; at += kBlockThreads) {
      const Row bins = permute(next_bins, lane);
      const GradientSum value = to_fixed_point(segment.scale, next_gradient);
      if (at + kBlockThreads < segment.end) {
        next_bins = load(rows + row, lane);
        next_gradient = segment.gradient(row);
      }
      if (at + 2 * kBlockThreads < segment.end) row = segment.row(at + 2 * kBlockThreads);
      add_row(bins, value, lane);
    }
  }

  // Two neighbouring lanes take the parts of one cell's sum, which share a sector.
  __device__ void add_to_global(const Segment& segment) const {
    constexpr std::uint32_t kInFlight = 4;
    const auto* const cells =
        reinterpret_cast<const Cell*>(panels.cells_of(segment.tree, blockIdx.x));
    const PanelColumn* const columns = panels.columns_of(segment.tree, blockIdx.x);
    const std::uint32_t part = segment.thread % 2;
    const std::size_t count = std::size_t{segment.end - segment.begin} * kWidth;
    const std::uint32_t stride = segment.threads / 2;
    for (std::size_t first = segment.thread / 2; first < count; first += kInFlight * stride) {
      std::uint32_t bins[kInFlight];
      GradientPair gradients[kInFlight];
#pragma unroll
      for (std::uint32_t i = 0; i < kInFlight; ++i) {
        const std::size_t cell = smaller(first + i * stride, count - 1);
        const std::uint32_t row =
            segment.row(segment.begin + static_cast<std::uint32_t>(cell / kWidth));
        bins[i] = __ldg(cells + std::size_t{row} * kWidth + cell % kWidth);
        gradients[i] = segment.gradient(row);
      }
#pragma unroll
      for (std::uint32_t i = 0; i < kInFlight; ++i) {
        const PanelColumn column = columns[(first + i * stride) % kWidth];
        const GradientSum value = to_fixed_point(segment.scale, gradients[i]);
        if (first + i * stride >= count || bins[i] >= column.bins) continue;
        add_global(part_of(segment.histogram[column.first_slot + bins[i]], part),
                   part == 0 ? value.gradient : value.hessian);
      }
    }
  }

  // Four neighbouring lanes take the parts of two neighbouring bins, which fill a sector. A block
  // that has seen all of a node's rows needs no atomics.
  __device__ void flush(const Segment& segment, bool whole_node) const {
    const std::uint32_t part = threadIdx.x % 2;
    const std::uint32_t place = threadIdx.x / 4 % kWidth;
    const PanelColumn column = panels.columns_of(segment.tree, blockIdx.x)[place];
    for (std::uint32_t bin = threadIdx.x / (4 * kWidth) * 2 + threadIdx.x / 2 % 2;
         bin < panels.codes; bin += kBlockThreads / (2 * kWidth)) {
      const std::int64_t sum =
          take_shared(shared_sums + bin * kBinWords + part * kWidth + place, kHighWord);
      if (bin >= column.bins || sum == 0) continue;
      std::int64_t* const out = part_of(segment.histogram[column.first_slot + bin], part);
      if (whole_node) {
        *out = sum;
      } else {
        add_global(out, sum);
      }
    }
  }
};

// Shared memory is [part][low or high word][hot slot].
struct SparseSums {
  const SparseBins& bins;
  std::uint32_t lanes_for_row;

  __device__ std::uint32_t words() const { return 4 * bins.hot_count; }

  template <class AddHot>
  __device__ void add(const Segment& segment, AddHot add_hot) const {
    for (std::uint32_t at = segment.begin + segment.thread / lanes_for_row; at < segment.end;
         at += segment.threads / lanes_for_row) {
      const std::uint32_t row = segment.row(at);
      const std::uint64_t end = __ldg(bins.row_starts + row + 1);
      std::uint64_t i = __ldg(bins.row_starts + row) + (segment.thread & (lanes_for_row - 1));
      const GradientSum value = to_fixed_point(segment.scale, segment.gradient(row));
      std::uint32_t next = i < end ? __ldg(bins.entries + i) : 0;
      while (i < end) {
        const std::uint32_t entry = next;
        i += lanes_for_row;
        if (i < end) next = __ldg(bins.entries + i);
        if (entry < bins.hot_count) {
          add_hot(entry, value);
        } else {
          add_global(segment.histogram[entry - bins.hot_count], value);
        }
      }
    }
  }

  __device__ void add_to_shared(const Segment& segment) const {
    add(segment, [&](std::uint32_t hot, GradientSum value) {
      add_both(shared_sums + hot, shared_sums + 2 * bins.hot_count + hot, bins.hot_count, value);
    });
  }

  __device__ void add_to_global(const Segment& segment) const {
    add(segment, [&](std::uint32_t hot, GradientSum value) {
      add_global(segment.histogram[__ldg(bins.hot_slots + hot)], value);
    });
  }

  __device__ void flush(const Segment& segment, bool /*whole_node*/) const {
    const std::uint32_t part = threadIdx.x % 2;
    for (std::uint32_t hot = threadIdx.x / 2; hot < bins.hot_count; hot += kBlockThreads / 2) {
      const std::int64_t sum =
          take_shared(shared_sums + 2 * part * bins.hot_count + hot, bins.hot_count);
      if (sum != 0) add_global(part_of(segment.histogram[__ldg(bins.hot_slots + hot)], part), sum);
    }
  }
};

template <class Cell, std::uint32_t kWidth>
__global__ void __launch_bounds__(kBlockThreads)
    panel_histograms(HistogramBatch batch, Panels panels, std::uint32_t rows_for_shared) {
  sum_share(batch, rows_for_shared, PanelSums<Cell, kWidth>{panels});
}

__global__ void __launch_bounds__(kBlockThreads)
    sparse_histograms(HistogramBatch batch, SparseBins bins, std::uint32_t rows_for_shared,
                      std::uint32_t lanes_for_row) {
  sum_share(batch, rows_for_shared, SparseSums{bins, lanes_for_row});
}

auto kernel_for(const Panels& panels) {
  return with_shape(
      panels, [&]<class Cell, std::uint32_t kWidth>() { return &panel_histograms<Cell, kWidth>; });
}

// A block fills a multiprocessor. This is the fewest shares, in up to four waves of blocks, that
// leave few multiprocessors idle.
dim3 grid_for(std::uint32_t groups, GpuSize gpu, const NodeRows& rows) {
  std::uint32_t shares = 0;
  for (std::uint32_t waves = 1; waves <= 4; ++waves) {
    shares = waves * gpu.multiprocessors / groups;
    if (10 * shares * groups >= 9 * waves * gpu.multiprocessors) break;
  }
  return {groups, smaller(larger(shares, 1U),
                          blocks_for(std::size_t{rows.rows} * rows.trees, kSmallestShare))};
}

}  // namespace

void prepare_histograms(const Panels& panels) { allow_all_shared_memory(kernel_for(panels)); }
void prepare_sparse_histograms() { allow_all_shared_memory(sparse_histograms); }

void plan_histograms(cudaStream_t stream, const NodeRows& rows, const HistogramBatch& batch,
                     bool by_rows) {
  Launch{"plan histograms", stream, 1, kBlockThreads}(list_jobs, rows, batch, by_rows);
}

void sum_panels(cudaStream_t stream, GpuSize gpu, const Panels& panels, const NodeRows& rows,
                const HistogramBatch& batch) {
  if (panels.count == 0) return;
  const bool fits = shared_bytes_for(panels) <= gpu.shared_bytes;
  Launch{"build histograms", stream, grid_for(panels.count, gpu, rows), kBlockThreads,
         fits ? shared_bytes_for(panels) : 0}(kernel_for(panels), batch, panels,
                                              fits ? panels.codes / 2 : UINT32_MAX);
}

void sum_sparse(cudaStream_t stream, GpuSize gpu, const SparseBins& bins, const NodeRows& rows,
                const HistogramBatch& batch) {
  if (bins.entry_count == 0) return;
  const auto entries_in_row = static_cast<std::uint32_t>(bins.entry_count / rows.rows + 1);
  std::uint32_t lanes_for_row = 1;
  while (lanes_for_row < kWarp && 4 * lanes_for_row < entries_in_row) lanes_for_row *= 2;
  Launch{"build sparse histograms", stream, grid_for(1, gpu, rows), kBlockThreads,
         bins.hot_count * sizeof(GradientSum)}(
      sparse_histograms, batch, bins, bins.hot_count / (2 * entries_in_row), lanes_for_row);
}

}  // namespace treering::gpu
