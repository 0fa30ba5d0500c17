// A block copies a tile of rows into shared memory, keeping only the features that the trees use.
// Its threads form groups, and each group has a thread for each row of the tile. In a pass, each
// group walks its own four trees, and then one thread for each row adds the leaves in order.
//
// Many narrow rows make one group of 512 rows. Few or wide rows make a short tile and many groups,
// so the GPU stays full without a change in the order of the sums. Nodes are read through L1.

#include <algorithm>
#include <bit>

#include "gpu/kernels/common.cuh"
#include "gpu/kernels/forest.h"

namespace treering::gpu {
namespace {

constexpr std::uint32_t kWalkThreads = 512;
constexpr std::uint32_t kTreesInFlight = 4;  // for each thread, so that their loads overlap
constexpr std::size_t kLeafBytes = kWalkThreads * kTreesInFlight * sizeof(float);
// Three such blocks leave 60 KiB of an H100's L1 cache to the nodes.
constexpr std::size_t kBlockBytes = 64 << 10;

constexpr int kRegisters = 64;  // so that two blocks fit a multiprocessor

enum class Variant : std::uint8_t {
  kThresholds,
  kAnySplit,
  kNoTile,  // Not even one row fits shared memory, so values are read where they are.
};

struct Tile {
  std::uint32_t rows = 0;
  std::uint32_t row_stride = 0;
  std::uint32_t input_stride = 0;
  std::uint32_t loaders = 0;      // the threads that copy one row together; a power of two
  std::uint32_t outputs = 0;      // for each block
  std::uint32_t input_bytes = 0;  // The stride again, which saves each step an instruction.
};

__device__ void load_tile(const PackedForest& forest, const RawRows& rows, const Tile& tile,
                          std::uint32_t first_row, std::uint32_t count, float* values) {
  const std::uint32_t loader = threadIdx.x & (tile.loaders - 1);
  if (rows.sparse()) {
    const std::uint32_t size = larger(count * tile.row_stride, forest.inputs * tile.input_stride);
    for (std::uint32_t i = threadIdx.x; i < size; i += kWalkThreads) values[i] = kMissing;
    __syncthreads();
  }
  for (std::uint32_t row = threadIdx.x / tile.loaders; row < count;
       row += kWalkThreads / tile.loaders) {
    float* const to = values + row * tile.row_stride;
    if (rows.sparse()) {
      const std::uint64_t end = rows.starts[first_row + row + 1];
      for (std::uint64_t at = rows.starts[first_row + row] + loader; at < end; at += tile.loaders) {
        const Entry entry = rows.entries[at];
        const std::uint32_t after = count_up_to(forest.used, forest.inputs, entry.feature);
        if (after > 0 && forest.used[after - 1] == entry.feature)
          to[(after - 1) * tile.input_stride] = entry.value;
      }
      continue;
    }
    // The loads of a batch all start before the first is needed.
    constexpr std::uint32_t kBatch = 4;
    const float* const from = rows.values + std::size_t{first_row + row} * rows.width;
    for (std::uint32_t first = loader; first < forest.inputs; first += kBatch * tile.loaders) {
      float batch[kBatch];
#pragma unroll
      for (std::uint32_t i = 0; i < kBatch; ++i) {
        const std::uint32_t input = smaller(first + i * tile.loaders, forest.inputs - 1);
        batch[i] = __ldcs(from + __ldg(forest.used + input));
      }
#pragma unroll
      for (std::uint32_t i = 0; i < kBatch; ++i) {
        const std::uint32_t input = first + i * tile.loaders;
        if (input < forest.inputs) to[input * tile.input_stride] = batch[i];
      }
    }
  }
  __syncthreads();
}

__device__ PackedNode load_node(const PackedForest& forest, std::uint32_t at) {
  const uint2 words =
      __ldg(reinterpret_cast<const uint2*>(reinterpret_cast<const std::byte*>(forest.nodes) + at));
  return {words.x, words.y};
}

// It has no branches, so that the trees in flight stay interleaved. A leaf gives false.
template <Variant kVariant>
__device__ bool takes_second_child(const PackedForest& forest, PackedNode node, float x) {
  const float compared = __uint_as_float(__float_as_uint(x) + (node.fields << 31));
  const bool above = (compared >= __uint_as_float(node.operand)) & (node.fields != 0);
  if constexpr (kVariant == Variant::kThresholds) return above;
  const bool has_bitset = node.test() == SplitTest::kBitset;
  const std::uint32_t* const bitset = forest.bitsets + (has_bitset ? node.operand : 0);
  const bool in_range = (x >= 0) & (x < __uint_as_float(__ldg(bitset)));
  const auto code = static_cast<std::uint32_t>(in_range ? x : 0);
  const std::uint32_t word = __ldg(bitset + 1 + code / 32);
  const std::uint32_t listed = in_range ? (has_bitset ? word : node.operand) >> code % 32 : 0;
  const bool by_category = !is_nan(x) & (((listed ^ node.fields) & PackedNode::kMirrored) != 0);
  return node.test() == SplitTest::kThreshold ? above : by_category;
}

// Finds the leaves of the trees from `first` on. Any from `end` on are left out.
template <Variant kVariant, class Value>
__device__ void walk_trees(const PackedForest& forest, std::uint32_t first, std::uint32_t end,
                           Value value, float (&leaves)[kTreesInFlight]) {
  std::uint32_t at[kTreesInFlight];
  PackedNode nodes[kTreesInFlight];
#pragma unroll
  for (std::uint32_t i = 0; i < kTreesInFlight; ++i)
    at[i] = first + i < end ? __ldg(forest.roots + first + i) : 0;
  for (;;) {
    std::uint32_t fields = 0;
#pragma unroll
    for (std::uint32_t i = 0; i < kTreesInFlight; ++i) {
      nodes[i] = load_node(forest, at[i]);
      fields |= nodes[i].fields;
    }
    if (fields == 0) break;
#pragma unroll
    for (std::uint32_t i = 0; i < kTreesInFlight; ++i) {
      at[i] += nodes[i].distance();
      if (takes_second_child<kVariant>(forest, nodes[i], value(nodes[i].input())))
        at[i] += sizeof(PackedNode);
    }
    if constexpr (kVariant != Variant::kThresholds) {
#pragma unroll
      for (std::uint32_t i = 0; i < kTreesInFlight; ++i) {
        if (nodes[i].test() != SplitTest::kUnpacked) continue;
        const Node& split = forest.unpacked[nodes[i].operand];
        at[i] =
            split.sends_left(value(split.feature), forest.categories) ? split.left : split.right;
      }
    }
  }
#pragma unroll
  for (std::uint32_t i = 0; i < kTreesInFlight; ++i) leaves[i] = __uint_as_float(nodes[i].operand);
}

template <Variant kVariant>
__global__ void __maxnreg__(kRegisters)
    walk_tiles(PackedForest forest, RawRows rows, Tile tile, BaseMargins base, float* margins) {
  extern __shared__ float shared[];
  float* const values = shared + kWalkThreads * kTreesInFlight;
  const std::uint32_t first_row = blockIdx.x * tile.rows;
  const std::uint32_t count = smaller(tile.rows, rows.count - first_row);
  if constexpr (kVariant != Variant::kNoTile)
    load_tile(forest, rows, tile, first_row, count, values);

  const std::uint32_t groups = kWalkThreads / tile.rows;
  const std::uint32_t group = threadIdx.x / tile.rows;
  const std::uint32_t own = threadIdx.x % tile.rows;
  const std::uint32_t row = first_row + own;
  const auto* const own_values = reinterpret_cast<const std::byte*>(values + own * tile.row_stride);
  const auto value = [&](std::uint32_t input) {
    if constexpr (kVariant == Variant::kNoTile) return rows.value(row, forest.used[input]);
    return *reinterpret_cast<const float*>(own_values + input * tile.input_bytes);
  };

  std::uint32_t output = blockIdx.y * tile.outputs;
  const std::uint32_t end_output = smaller(output + tile.outputs, forest.outputs);
  const std::uint32_t end = forest.first_trees[end_output];
  std::uint32_t first = forest.first_trees[output];
  std::uint32_t output_end = forest.first_trees[output + 1];
  const bool adds = threadIdx.x < count;
  float sum = adds ? base.at(row, output) : 0;
  do {
    const std::uint32_t pass_end = smaller(first + groups * kTreesInFlight, end);
    const std::uint32_t skipped = group * kTreesInFlight;
    float leaves[kTreesInFlight] = {};
    if (own < count && first + skipped < pass_end)
      walk_trees<kVariant>(forest, first + skipped, pass_end, value, leaves);
    // In a lone group, each thread adds the leaves that it found itself, and needs no barrier.
    if (groups == 1 && pass_end < output_end) {
#pragma unroll
      for (const float leaf : leaves) sum += leaf;
      first = pass_end;
      continue;
    }
    if (group < groups) {
#pragma unroll
      for (std::uint32_t i = 0; i < kTreesInFlight; ++i)
        shared[(skipped + i) * tile.rows + own] = leaves[i];
    }
    if (groups > 1) __syncthreads();
    const float* leaf = shared + own;
    for (std::uint32_t tree = first; adds;) {
#pragma unroll 8
      for (; tree < smaller(output_end, pass_end); ++tree, leaf += tile.rows) sum += *leaf;
      if (tree < output_end) break;
      margins[std::size_t{row} * forest.outputs + output] = sum;
      if (++output == end_output) break;
      output_end = forest.first_trees[output + 1];
      sum = base.at(row, output);
    }
    if (groups > 1) __syncthreads();
    first = pass_end;
  } while (first < end);
}

__global__ void apply_rule(OutputRule rule, std::uint32_t rows, std::uint32_t outputs,
                           float* margins, float* out) {
  const std::size_t row = thread_index();
  if (row >= rows) return;
  const Scores<float> scores{margins + row * outputs, 1, outputs, 1};
  rule.apply(scores.view(), scores, out + row * (rule.picks_class ? 1 : outputs));
}

// Blocks are made small enough, where there is little work, that each multiprocessor gets two.
Tile shape_tile(const GpuSize& size, const PackedForest& forest, std::uint32_t rows) {
  const std::size_t room = std::max(std::min(kBlockBytes, size.shared_bytes), kLeafBytes);
  const std::size_t capacity = (room - kLeafBytes) / sizeof(float);
  const std::uint32_t blocks = 2 * size.multiprocessors;
  const auto rows_of = [&](std::size_t stride) {
    const auto most = static_cast<std::uint32_t>(std::clamp<std::size_t>(
        std::min<std::size_t>(capacity / stride, rows / blocks), 1, kWalkThreads));
    return most < kWarp ? most : std::bit_floor(most);
  };
  // With the rows of an input side by side, a walk has no bank conflicts, but the copy has some.
  // That pays if a value is read several times.
  Tile tile{.rows = rows_of(std::max(forest.inputs, 1U)), .row_stride = 1, .loaders = 8};
  tile.input_stride = tile.rows;
  if (tile.rows < kWarp || forest.steps < 3 * std::size_t{forest.inputs}) {
    const std::uint32_t stride = forest.inputs | 1;
    tile = {.rows = rows_of(stride), .row_stride = stride, .input_stride = 1, .loaders = kWarp};
  }
  tile.loaders = std::max(tile.loaders, std::bit_floor(kWalkThreads / tile.rows));
  tile.outputs = blocks_for(forest.outputs, blocks_for(blocks, blocks_for(rows, tile.rows)));
  tile.input_bytes = tile.input_stride * sizeof(float);
  return tile;
}

}  // namespace

void prepare_forest_kernels() {
  allow_all_shared_memory(walk_tiles<Variant::kThresholds>);
  allow_all_shared_memory(walk_tiles<Variant::kAnySplit>);
}

void walk_forest(cudaStream_t stream, const GpuSize& size, const PackedForest& forest,
                 const RawRows& rows, const BaseMargins& base, float* margins) {
  const Tile tile = shape_tile(size, forest, rows.count);
  const std::size_t floats = std::max(std::size_t{tile.rows} * tile.row_stride,
                                      std::size_t{forest.inputs} * tile.input_stride);
  std::size_t bytes = kLeafBytes + floats * sizeof(float);
  auto kernel =
      forest.only_thresholds ? walk_tiles<Variant::kThresholds> : walk_tiles<Variant::kAnySplit>;
  if (bytes > size.shared_bytes) {
    bytes = kLeafBytes;
    kernel = walk_tiles<Variant::kNoTile>;
  }
  const dim3 grid(blocks_for(rows.count, tile.rows), blocks_for(forest.outputs, tile.outputs));
  Launch{"predict", stream, grid, kWalkThreads, bytes}(kernel, forest, rows, tile, base, margins);
}

void apply_output_rule(cudaStream_t stream, const OutputRule& rule, std::uint32_t rows,
                       std::uint32_t outputs, float* margins, float* out) {
  Launch{"apply the link", stream, blocks_for(rows)}(apply_rule, rule, rows, outputs, margins, out);
}

}  // namespace treering::gpu
