#include "base/fixed_point.h"
#include "gpu/kernels/common.cuh"
#include "gpu/kernels/raw_columns.h"

namespace treering::gpu {
namespace {

constexpr std::uint32_t kMostBlocks = 2048;  // enough to fill any GPU
constexpr std::uint32_t kTileRows = 128;

// -0 counts as +0.
__device__ std::uint32_t key_of(float value) { return order_key(value + 0.0F); }

// The list's size if the feature is not in it. Most lists have no gaps, and so need no search.
__device__ std::uint32_t place_of(FeatureList list, std::uint32_t feature) {
  const std::uint32_t guess = feature - list.features[0];
  if (guess < list.size && list.features[guess] == feature) return guess;
  if (feature < list.features[0] || feature > list.features[list.size - 1]) return list.size;
  const std::uint32_t place = count_up_to(list.features, list.size, feature) - 1;
  return list.features[place] == feature ? place : list.size;
}

// Only the device knows how many entries sparse rows have, so this guesses a warp's worth a row.
std::uint32_t blocks_for_entries(const RawRows& raw) {
  return smaller(blocks_for(raw.count, kWarps), kMostBlocks);
}

__global__ void mark_present_features(RawRows raw, std::uint32_t* seen) {
  const std::uint64_t end =
      raw.sparse() ? raw.starts[raw.count] : std::uint64_t{raw.count} * raw.width;
  for (std::uint64_t i = thread_index(); i < end; i += thread_count()) {
    if (!raw.sparse() && is_nan(raw.values[i])) continue;
    const auto feature =
        raw.sparse() ? raw.entries[i].feature : static_cast<std::uint32_t>(i % raw.width);
    const std::uint32_t bit = 1U << feature % 32;
    if ((seen[feature / 32] & bit) == 0) atomicOr(&seen[feature / 32], bit);
  }
}

// Each thread keeps to one feature. A block reads `across` features of as many rows as it can.
__global__ void count_dense_values(RawRows raw, FeatureList list, std::uint32_t across,
                                   std::uint32_t* counts, std::uint32_t* highest) {
  const std::uint32_t down = kThreads / across;
  const std::uint32_t place = blockIdx.x * across + threadIdx.x % across;
  if (place >= list.size || threadIdx.x / across >= down) return;
  const float* const column = raw.values + list.features[place];
  std::uint32_t count = 0;
  std::uint32_t top = 0;
#pragma unroll 8
  for (std::uint32_t row = blockIdx.y * down + threadIdx.x / across; row < raw.count;
       row += gridDim.y * down) {
    const float value = column[std::size_t{row} * raw.width];
    count += is_nan(value) ? 0 : 1;
    top = larger(top, is_nan(value) ? 0 : key_of(value));
  }
  if (count == 0) return;
  atomicAdd(&counts[place], count);
  if (highest != nullptr) atomicMax(&highest[place], top);
}

__global__ void count_sparse_values(RawRows raw, FeatureList list, std::uint32_t* counts,
                                    std::uint32_t* highest) {
  const std::uint64_t end = raw.starts[raw.count];
  for (std::uint64_t i = thread_index(); i < end; i += thread_count()) {
    const Entry entry = raw.entries[i];
    const std::uint32_t place = place_of(list, entry.feature);
    if (place == list.size) continue;
    atomicAdd(&counts[place], 1U);
    if (highest != nullptr) atomicMax(&highest[place], key_of(entry.value));
  }
}

// A block transposes a tile of kTileRows rows and a warp's width of columns in shared memory, so
// that both its loads and its stores are coalesced. Each column of the tile takes one atomic.
__global__ void gather_dense_columns(RawRows raw, const float* row_weights, FeatureList list,
                                     GatheredColumns out) {
  __shared__ float tile[kTileRows][kWarp + 1];
  const std::uint32_t lane = threadIdx.x % kWarp;
  const std::uint32_t warp = threadIdx.x / kWarp;
  const std::uint32_t first_row = blockIdx.x * kTileRows;
  const std::uint32_t first_place = blockIdx.y * kWarp;
  const std::uint32_t columns = smaller(list.size - first_place, kWarp);
  if (lane < columns) {
    const float* const column = raw.values + list.features[first_place + lane];
    float loaded[kTileRows / kWarps];
#pragma unroll
    for (std::uint32_t i = 0; i < kTileRows / kWarps; ++i) {
      const std::uint32_t row = first_row + i * kWarps + warp;
      loaded[i] = row < raw.count ? column[std::size_t{row} * raw.width] : kMissing;
    }
#pragma unroll
    for (std::uint32_t i = 0; i < kTileRows / kWarps; ++i)
      tile[i * kWarps + warp][lane] = loaded[i];
  }
  __syncthreads();

  for (std::uint32_t column = warp; column < columns; column += kWarps) {
    std::uint32_t present[kTileRows / kWarp];
    std::uint32_t total = 0;
#pragma unroll
    for (std::uint32_t i = 0; i < kTileRows / kWarp; ++i) {
      present[i] = __ballot_sync(kAllLanes, !is_nan(tile[i * kWarp + lane][column]));
      total += __popc(present[i]);
    }
    std::uint32_t next = 0;
    if (lane == 0 && total > 0) next = atomicAdd(&out.next[first_place + column], total);
    next = __shfl_sync(kAllLanes, next, 0);
#pragma unroll
    for (std::uint32_t i = 0; i < kTileRows / kWarp; ++i) {
      const std::uint32_t at = next + __popc(present[i] & ((1U << lane) - 1));
      next += __popc(present[i]);
      if ((present[i] >> lane & 1) == 0 || at >= out.size) continue;
      out.keys[at] = key_of(tile[i * kWarp + lane][column]);
      if (row_weights != nullptr)
        out.weights[at] = __float_as_uint(row_weights[first_row + i * kWarp + lane]);
    }
  }
}

__global__ void gather_sparse_columns(RawRows raw, const float* row_weights, FeatureList list,
                                      GatheredColumns out) {
  const std::uint64_t end = raw.starts[raw.count];
  for (std::uint64_t i = thread_index(); i < end; i += thread_count()) {
    const Entry entry = raw.entries[i];
    const std::uint32_t place = place_of(list, entry.feature);
    if (place == list.size) continue;
    const std::uint32_t at = atomicAdd(&out.next[place], 1U);
    if (at >= out.size) continue;
    out.keys[at] = key_of(entry.value);
    if (row_weights != nullptr)
      out.weights[at] = __float_as_uint(row_weights[count_up_to(raw.starts, raw.count, i) - 1]);
  }
}

__global__ void number_column_keys(const std::uint32_t* keys, std::uint32_t first,
                                   std::uint32_t count, std::uint32_t* copies,
                                   std::uint32_t* positions) {
  const std::uint32_t i = thread_index();
  if (i >= count) return;
  copies[i] = keys[first + i];
  positions[i] = first + i;
}

__global__ void find_columns_of_keys(const std::uint32_t* positions, std::uint32_t count,
                                     const std::uint32_t* starts, std::uint32_t columns,
                                     std::uint32_t* found) {
  const std::uint32_t i = thread_index();
  if (i < count) found[i] = count_up_to(starts, columns, positions[i]) - 1;
}

__global__ void pick_column_values(const std::uint32_t* positions, std::uint32_t count,
                                   const std::uint32_t* values, std::uint32_t* picked) {
  const std::uint32_t i = thread_index();
  if (i < count) picked[i] = values[positions[i]];
}

__global__ void scale_column_weights(const std::uint32_t* weights, std::uint32_t count,
                                     double scale, std::uint64_t* scaled) {
  const std::uint32_t i = thread_index();
  if (i < count) scaled[i] = to_fixed_positive(__uint_as_float(weights[i]) * scale);
}

}  // namespace

void mark_features(cudaStream_t stream, const RawRows& raw, std::uint32_t* seen) {
  const std::uint32_t blocks = raw.sparse()
                                   ? blocks_for_entries(raw)
                                   : blocks_for(smaller(std::size_t{raw.count} * raw.width,
                                                        std::size_t{kMostBlocks} * kThreads));
  Launch{"mark features", stream, blocks}(mark_present_features, raw, seen);
}

void count_values(cudaStream_t stream, const RawRows& raw, FeatureList list, std::uint32_t* counts,
                  std::uint32_t* highest) {
  if (list.size == 0) return;
  if (raw.sparse()) {
    return Launch{"count values", stream, blocks_for_entries(raw)}(count_sparse_values, raw, list,
                                                                   counts, highest);
  }
  constexpr std::uint32_t kFewestRowsOfThread = 16;
  const std::uint32_t across = smaller(list.size, kThreads);
  const std::uint32_t wide = blocks_for(list.size, across);
  const std::uint32_t tall = smaller(blocks_for(raw.count, kThreads / across * kFewestRowsOfThread),
                                     blocks_for(kMostBlocks, wide));
  Launch{"count values", stream, {wide, tall}}(count_dense_values, raw, list, across, counts,
                                               highest);
}

void gather_columns(cudaStream_t stream, const RawRows& raw, const float* row_weights,
                    FeatureList list, GatheredColumns out) {
  if (raw.sparse()) {
    return Launch{"gather columns", stream, blocks_for_entries(raw)}(gather_sparse_columns, raw,
                                                                     row_weights, list, out);
  }
  const dim3 tiles{blocks_for(raw.count, kTileRows), blocks_for(list.size, kWarp)};
  Launch{"gather columns", stream, tiles}(gather_dense_columns, raw, row_weights, list, out);
}

void number_keys(cudaStream_t stream, const std::uint32_t* keys, std::uint32_t first,
                 std::uint32_t count, std::uint32_t* copies, std::uint32_t* positions) {
  Launch{"order short columns", stream, blocks_for(count)}(number_column_keys, keys, first, count,
                                                           copies, positions);
}

void find_columns(cudaStream_t stream, const std::uint32_t* positions, std::uint32_t count,
                  const std::uint32_t* starts, std::uint32_t columns, std::uint32_t* found) {
  Launch{"order short columns", stream, blocks_for(count)}(find_columns_of_keys, positions, count,
                                                           starts, columns, found);
}

void pick_values(cudaStream_t stream, const std::uint32_t* positions, std::uint32_t count,
                 const std::uint32_t* values, std::uint32_t* picked) {
  Launch{"order short columns", stream, blocks_for(count)}(pick_column_values, positions, count,
                                                           values, picked);
}

void scale_weights(cudaStream_t stream, const std::uint32_t* weights, std::uint32_t count,
                   double scale, std::uint64_t* scaled) {
  Launch{"scale weights", stream, blocks_for(count)}(scale_column_weights, weights, count, scale,
                                                     scaled);
}

}  // namespace treering::gpu
