#pragma once

// The steps of a Refinement (binning/column_sorter.h), for all columns of a batch at once.

#include <cstddef>

#include "binning/buckets.h"
#include "gpu/kernels/check.h"

namespace treering::gpu {

// One GPU's values of some columns, one column after another.
struct SortedColumns {
  std::uint32_t count = 0;
  const std::uint32_t* starts = nullptr;  // of each column, and where the last one ends
  const std::uint32_t* keys = nullptr;
  // The total before each value and after the last, across all columns. Null without weights.
  const std::uint64_t* weight_before = nullptr;
  std::int64_t unit = 1;

  constexpr SortedRun run(std::uint32_t column) const {
    const std::uint32_t first = starts[column];
    SortedRun run{keys + first, starts[column + 1] - first, unit};
    if (weight_before == nullptr) return run;
    run.weight_through = weight_before + first + 1;
    run.weight_before = weight_before[first];
    return run;
  }
};

// The buckets of all columns, one column after another.
struct BucketList {
  std::uint32_t column_count = 0;
  std::uint32_t max_bin = 0;
  std::int64_t* weight_limits = nullptr;  // by column
  std::uint32_t* starts = nullptr;        // of each column, and where the last one ends
  Bucket* buckets = nullptr;
  std::uint32_t* columns = nullptr;  // by bucket
};

// The parts of a step. A bucket was cut if `cut_before` rises after it.
struct Parts {
  std::uint32_t bucket_count = 0;
  const std::uint64_t* cut_before = nullptr;  // for each bucket and one more
  Bucket* parts = nullptr;
};

// Writes one part for each whole column.
void summarise_columns(cudaStream_t stream, const SortedColumns& sorted, Bucket* wholes);

// Starts a list with one bucket for each column.
void start_buckets(cudaStream_t stream, const Bucket* wholes, const BucketList& list);

// For a list of at most `bound` buckets. Writes for each of `bound` buckets whether it must be
// cut, then 0, and then the real number of buckets.
void mark_buckets(cudaStream_t stream, const BucketList& list, std::uint32_t bound,
                  std::uint64_t* marks);

// Writes this GPU's share of all `count` parts.
void cut_buckets(cudaStream_t stream, const SortedColumns& sorted, const BucketList& list,
                 const Parts& parts, std::size_t count);

// Writes for each bucket how many will take its place, and then 0.
void count_successors(cudaStream_t stream, const Parts& parts, std::uint64_t* counts);

// `places` are the running totals of those counts.
void replace_buckets(cudaStream_t stream, const BucketList& list, const Parts& parts,
                     const std::uint64_t* places, const BucketList& finer);

// Calls CutChooser::write for each column.
void choose_cuts(cudaStream_t stream, const BucketList& list, std::int64_t total_weight,
                 Column* columns, float* cuts);

}  // namespace treering::gpu
