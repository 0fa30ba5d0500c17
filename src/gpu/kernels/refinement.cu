#include "gpu/kernels/common.cuh"
#include "gpu/kernels/refinement.h"

namespace treering::gpu {
namespace {

__global__ void summarise_whole_columns(SortedColumns sorted, Bucket* wholes) {
  const std::uint32_t column = thread_index();
  if (column < sorted.count) wholes[column] = sorted.run(column).summary();
}

__global__ void start_bucket_list(const Bucket* wholes, BucketList list) {
  const std::uint32_t column = thread_index();
  if (column <= list.column_count) list.starts[column] = column;
  if (column >= list.column_count) return;
  list.buckets[column] = wholes[column];
  list.columns[column] = column;
  list.weight_limits[column] = weight_limit(wholes[column].weight, list.max_bin);
}

__global__ void mark_buckets_to_cut(BucketList list, std::uint32_t bound, std::uint64_t* marks) {
  const std::uint32_t i = thread_index();
  const std::uint32_t count = list.starts[list.column_count];
  if (i == 0) {
    marks[bound] = 0;
    marks[bound + 1] = count;
  }
  if (i >= bound) return;
  bool cut = false;
  if (i < count) {
    const std::uint32_t column = list.columns[i];
    cut = must_cut(list.buckets[i], list.starts[column + 1] - list.starts[column], list.max_bin,
                   list.weight_limits[column]);
  }
  marks[i] = cut ? 1 : 0;
}

// A thread for each part. Those of one bucket search the same keys until the last few steps.
__global__ void cut_marked_buckets(SortedColumns sorted, BucketList list, Parts parts,
                                   std::uint32_t count) {
  const std::uint32_t i = thread_index();
  if (i >= count) return;
  const std::uint32_t at =
      count_up_to(parts.cut_before, parts.bucket_count, std::uint64_t{i / kPartsOfBucket}) - 1;
  const Bucket bucket = list.buckets[at];
  SortedRun below = sorted.run(list.columns[at]).take_below(bucket.edge(i % kPartsOfBucket + 1));
  below.take_below(bucket.edge(i % kPartsOfBucket));
  parts.parts[i] = below.summary();
}

// Null if the bucket was not cut.
__device__ const Bucket* parts_of(const Parts& parts, std::uint32_t bucket) {
  const std::uint64_t before = parts.cut_before[bucket];
  return parts.cut_before[bucket + 1] > before ? parts.parts + before * kPartsOfBucket : nullptr;
}

__global__ void count_bucket_successors(Parts parts, std::uint64_t* counts) {
  const std::uint32_t i = thread_index();
  if (i == 0) counts[parts.bucket_count] = 0;
  if (i >= parts.bucket_count) return;
  std::uint32_t count = 1;
  if (const Bucket* const own = parts_of(parts, i)) {
    count = 0;
    for (std::uint32_t k = 0; k < kPartsOfBucket; ++k) count += own[k].empty() ? 0 : 1;
  }
  counts[i] = count;
}

__global__ void replace_cut_buckets(BucketList list, Parts parts, const std::uint64_t* places,
                                    BucketList finer) {
  const std::uint32_t i = thread_index();
  if (i <= list.column_count) finer.starts[i] = static_cast<std::uint32_t>(places[list.starts[i]]);
  if (i >= parts.bucket_count) return;
  const std::uint32_t column = list.columns[i];
  const Bucket* const own = parts_of(parts, i);
  std::uint64_t next = places[i];
  for (std::uint32_t k = 0; k < (own == nullptr ? 1 : kPartsOfBucket); ++k) {
    const Bucket bucket = own == nullptr ? list.buckets[i] : own[k];
    if (own != nullptr && bucket.empty()) continue;
    finer.buckets[next] = bucket;
    finer.columns[next++] = column;
  }
}

__device__ Tally tally_in_warp(const CutChooser& chooser, std::int64_t limit) {
  Tally tally = chooser.tally_above(limit, threadIdx.x, kWarp);
  for (std::uint32_t distance = kWarp / 2; distance > 0; distance /= 2) {
    tally.count += __shfl_xor_sync(kAllLanes, tally.count, distance);
    tally.weight += __shfl_xor_sync(kAllLanes, tally.weight, distance);
  }
  return tally;
}

// A block of one warp for each column. Each cut depends on the one before, so one lane writes them.
// The tallies have brought the buckets into the L1 cache by then.
__global__ void choose_column_cuts(BucketList list, std::int64_t total_weight, Column* columns,
                                   float* cuts) {
  const std::uint32_t first = list.starts[blockIdx.x];
  Column& column = columns[blockIdx.x];
  const CutChooser chooser(list.buckets + first, list.starts[blockIdx.x + 1] - first, list.max_bin,
                           total_weight);
  const Tally all = tally_in_warp(chooser, 0);
  const Tally heavy = tally_in_warp(chooser, chooser.weight_of_bin(all));
  if (threadIdx.x == 0) chooser.write(all, heavy, column, cuts);
}

}  // namespace

void summarise_columns(cudaStream_t stream, const SortedColumns& sorted, Bucket* wholes) {
  Launch{"cut buckets", stream, blocks_for(sorted.count)}(summarise_whole_columns, sorted, wholes);
}

void start_buckets(cudaStream_t stream, const Bucket* wholes, const BucketList& list) {
  Launch{"list buckets", stream, blocks_for(list.column_count + 1)}(start_bucket_list, wholes,
                                                                    list);
}

void mark_buckets(cudaStream_t stream, const BucketList& list, std::uint32_t bound,
                  std::uint64_t* marks) {
  Launch{"list buckets", stream, blocks_for(bound)}(mark_buckets_to_cut, list, bound, marks);
}

void cut_buckets(cudaStream_t stream, const SortedColumns& sorted, const BucketList& list,
                 const Parts& parts, std::size_t count) {
  Launch{"cut buckets", stream, blocks_for(count)}(cut_marked_buckets, sorted, list, parts,
                                                   static_cast<std::uint32_t>(count));
}

void count_successors(cudaStream_t stream, const Parts& parts, std::uint64_t* counts) {
  Launch{"list buckets", stream, blocks_for(parts.bucket_count)}(count_bucket_successors, parts,
                                                                 counts);
}

// There are at least as many buckets as columns, so the threads also cover the columns' starts.
void replace_buckets(cudaStream_t stream, const BucketList& list, const Parts& parts,
                     const std::uint64_t* places, const BucketList& finer) {
  Launch{"list buckets", stream, blocks_for(parts.bucket_count + 1)}(replace_cut_buckets, list,
                                                                     parts, places, finer);
}

void choose_cuts(cudaStream_t stream, const BucketList& list, std::int64_t total_weight,
                 Column* columns, float* cuts) {
  Launch{"choose cuts", stream, list.column_count, kWarp}(choose_column_cuts, list, total_weight,
                                                          columns, cuts);
}

}  // namespace treering::gpu
