// A warp takes 32 rows through one walk of one tree. Its lanes all take the same steps, so they
// never diverge, and their values, stacks and sums lie side by side. The sums are integers, which
// warps add to in any order.

#include <algorithm>
#include <nv/target>

#include "gpu/kernels/common.cuh"
#include "gpu/kernels/shap.h"

namespace treering::gpu {
namespace {

constexpr std::uint32_t kWarpsInBlock = 4;
// A warp fetches this many steps at once, with one 16-byte load for each lane.
constexpr std::uint32_t kWordsInStep = sizeof(shap::Step) / sizeof(uint4);
constexpr std::uint32_t kStagedSteps = kWarp / kWordsInStep;
constexpr std::size_t kStagingBytes = kWarpsInBlock * kWarp * sizeof(uint4);
constexpr std::uint32_t kMaxBlocks = 1U << 20;
// Larger stacks would leave a multiprocessor with one block, so they go to global memory.
constexpr std::size_t kMaxSharedStacks = 112 << 10;
constexpr std::size_t kMaxGlobalStacks = 128 << 20;  // unless one warp needs more

// The rows' inputs as [input][row], and their sums as [output][slot][row].
struct Columns {
  std::uint32_t rows;
  float* values;
  std::int64_t* sums;
};

struct Row {
  const float* values;
  std::int64_t* sums;
  std::uint32_t stride;

  constexpr float value(std::uint32_t input) const { return values[std::size_t{input} * stride]; }

  // nvcc lets the shared constexpr code call only functions that also exist on the host.
  __host__ __device__ void add([[maybe_unused]] std::size_t slot,
                               [[maybe_unused]] std::int64_t term) const {
    NV_IF_TARGET(NV_IS_DEVICE, (if (term != 0) add_global(sums + slot * stride, term);))
  }
};

__global__ void gather_inputs(ShapTables tables, RawRows rows, Columns columns) {
  const std::uint32_t input = thread_index() / rows.count;
  if (input >= tables.layout.inputs) return;
  columns.values[thread_index()] = rows.value(thread_index() % rows.count, tables.used[input]);
}

// Calls `visit(walk, row, exists)` in all lanes, for the tasks of one of `warps` warps.
// Neighbouring warps have the same walk, and so share its tables in L1.
template <class Visit>
__device__ void for_each_task(const ShapTables& tables, const Columns& columns, std::uint32_t warps,
                              Visit visit) {
  const std::uint32_t row_groups = blocks_for(columns.rows, kWarp);
  const std::uint32_t warp = thread_index() / kWarp;
  for (std::size_t task = warp; warp < warps && task < tables.walk_count * row_groups;
       task += warps) {
    const std::size_t row = task % row_groups * kWarp + threadIdx.x % kWarp;
    const shap::Walk& walk = tables.walks[task / row_groups];
    visit(
        walk,
        Row{columns.values + row,
            columns.sums + walk.output * tables.layout.slots() * columns.rows + row, columns.rows},
        row < columns.rows);
  }
}

// Calls `visit(step)` in all lanes. Each batch of steps is fetched while the one before is taken.
template <class Visit>
__device__ void for_each_step(const shap::Step* steps, std::uint32_t count, uint4* staged,
                              Visit visit) {
  const std::uint32_t lane = threadIdx.x % kWarp;
  const auto fetch = [&](std::uint32_t first) {
    const std::size_t word = std::size_t{first} * kWordsInStep + lane;
    return __ldg(reinterpret_cast<const uint4*>(steps) +
                 smaller(word, std::size_t{count} * kWordsInStep - 1));
  };
  uint4 next = fetch(0);
  for (std::uint32_t first = 0; first < count; first += kStagedSteps) {
    __syncwarp();
    staged[lane] = next;
    __syncwarp();
    next = fetch(first + kStagedSteps);
    const uint4* const end = staged + smaller(count - first, +kStagedSteps) * kWordsInStep;
#pragma unroll 1
    for (const uint4* at = staged; at != end; at += kWordsInStep) {
      const uint4 words[kWordsInStep] = {at[0], at[1], at[2]};
      shap::Step step;
      memcpy(static_cast<void*>(&step), words, sizeof step);
      visit(step);
    }
  }
}

template <bool kPairs, bool kSharedStacks>
__global__ void __maxnreg__(128)
    walk_exactly(ShapTables tables, Columns columns, std::uint32_t warps, std::byte* stacks) {
  using Walker = shap::Walker<Row, kWarp, kPairs>;
  using Stack = typename Walker::Stack;
  extern __shared__ uint4 shared[];
  Stack* const stack = kSharedStacks ? reinterpret_cast<Stack*>(shared + kWarpsInBlock * kWarp) +
                                           threadIdx.x / kWarp * tables.levels
                                     : reinterpret_cast<Stack*>(stacks) +
                                           std::size_t{thread_index() / kWarp} * tables.levels;
  for_each_task(tables, columns, warps, [&](const shap::Walk& walk, Row row, bool exists) {
    Walker walker(walk, tables.blends, tables.categories, row, stack, threadIdx.x % kWarp);
    for_each_step(tables.steps + walk.first, walk.steps, shared + threadIdx.x / kWarp * kWarp,
                  [&](const shap::Step& step) {
                    if (exists) walker.take(step);
                  });
  });
}

__global__ void follow_paths(ShapTables tables, Columns columns, std::uint32_t warps) {
  for_each_task(tables, columns, warps, [&](const shap::Walk& walk, Row row, bool exists) {
    if (exists)
      shap::follow_path(tables.nodes + walk.first, tables.categories, tables.layout.pairs, row);
  });
}

__global__ void write_cells(ShapTables tables, Columns columns, BaseMargins base, float* out) {
  const shap::Layout& layout = tables.layout;
  const auto cells = static_cast<std::uint32_t>(layout.cells());
  const std::uint32_t line = thread_index() / cells;
  const std::uint32_t row = line / layout.outputs;
  const std::uint32_t output = line % layout.outputs;
  if (row >= columns.rows) return;
  const std::int64_t* const sums = columns.sums + output * layout.slots() * columns.rows + row;
  layout.write_cell(
      thread_index() % cells, tables.used, tables.outputs[output], base.at(row, output),
      [&](std::size_t slot) { return sums[slot * columns.rows]; }, out + line * layout.results());
}

struct WalkShape {
  std::uint32_t warps = 0;
  std::size_t shared_bytes = 0;
  std::size_t global_bytes = 0;
};

WalkShape shape_walks(const GpuSize& size, const ShapTables& tables, std::size_t rows) {
  const std::size_t stack_bytes =
      tables.levels *
      (tables.layout.pairs ? sizeof(shap::Level<kWarp, true>) : sizeof(shap::Level<kWarp, false>));
  std::size_t warps = std::min<std::size_t>(tables.walk_count * blocks_for(rows, kWarp),
                                            kMaxBlocks * kWarpsInBlock);
  const std::size_t shared_bytes = kStagingBytes + kWarpsInBlock * stack_bytes;
  if (stack_bytes == 0 || shared_bytes <= std::min(kMaxSharedStacks, size.shared_bytes))
    return {static_cast<std::uint32_t>(warps), shared_bytes};
  constexpr std::size_t kResidentWarps = 16;
  warps = std::min({warps, kResidentWarps * size.multiprocessors,
                    std::max<std::size_t>(kMaxGlobalStacks / stack_bytes, 1)});
  return {static_cast<std::uint32_t>(warps), kStagingBytes, warps * stack_bytes};
}

void add_trees(cudaStream_t stream, const ShapTables& tables, const Columns& columns,
               const WalkShape& shape, std::byte* stacks) {
  const Launch launch{"find SHAP values", stream, blocks_for(shape.warps, kWarpsInBlock),
                      kWarpsInBlock * kWarp, shape.shared_bytes};
  if (tables.approximate) return launch(follow_paths, tables, columns, shape.warps);
  const bool pairs = tables.layout.pairs;
  const auto in_shared = pairs ? walk_exactly<true, true> : walk_exactly<false, true>;
  const auto in_global = pairs ? walk_exactly<true, false> : walk_exactly<false, false>;
  launch(shape.global_bytes == 0 ? in_shared : in_global, tables, columns, shape.warps, stacks);
}

}  // namespace

void prepare_shap_kernels() {
  allow_all_shared_memory(walk_exactly<false, true>);
  allow_all_shared_memory(walk_exactly<true, true>);
}

std::size_t shap_bytes_per_row(const ShapTables& tables) {
  // The spare slot makes this a bound on a row's cells too.
  const shap::Layout& layout = tables.layout;
  return layout.outputs * (layout.slots() + 1) * sizeof(std::int64_t) +
         layout.inputs * sizeof(float);
}

std::size_t shap_scratch_bytes(const GpuSize& size, const ShapTables& tables, std::size_t rows) {
  return shape_walks(size, tables, rows).global_bytes + rows * shap_bytes_per_row(tables);
}

void explain_rows(cudaStream_t stream, const GpuSize& size, const ShapTables& tables,
                  const RawRows& rows, const BaseMargins& base, std::byte* scratch, float* out) {
  const shap::Layout& layout = tables.layout;
  const WalkShape shape = shape_walks(size, tables, rows.count);
  const std::size_t lines = std::size_t{rows.count} * layout.outputs;
  auto* const sums = reinterpret_cast<std::int64_t*>(scratch + shape.global_bytes);
  const Columns columns{rows.count, reinterpret_cast<float*>(sums + lines * layout.slots()), sums};
  if (layout.inputs > 0)
    check(cudaMemsetAsync(sums, 0, lines * layout.slots() * sizeof(*sums), stream), "clear sums");
  if (layout.cells() < layout.results())
    check(cudaMemsetAsync(out, 0, lines * layout.results() * sizeof(*out), stream),
          "clear results");
  Launch{"gather rows to explain", stream, blocks_for(std::size_t{rows.count} * layout.inputs)}(
      gather_inputs, tables, rows, columns);
  add_trees(stream, tables, columns, shape, scratch);
  Launch{"write SHAP values", stream, blocks_for(lines * layout.cells())}(write_cells, tables,
                                                                          columns, base, out);
}

}  // namespace treering::gpu
