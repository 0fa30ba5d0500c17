#pragma once

// The steps of a Refinement (data/quantiles.h), for all columns of a batch at once.

#include <cstddef>

#include "data/buckets.h"
#include "gpu/kernels/check.h"

namespace treering::gpu {

// One GPU's values of some columns, one column after another.
struct SortedColumns {
  std::uint32_t count = 0;
  const std::uint32_t* starts = nullptr;  // of each column, and where the last one ends
  const std::uint32_t* keys = nullptr;
  const std::uint64_t* weight_through = nullptr;  // runs on across columns; null without weights
  std::int64_t unit = 1;

  constexpr SortedRun run(std::uint32_t column) const {
    const std::uint32_t first = starts[column];
    SortedRun run{keys + first, starts[column + 1] - first, unit};
    if (weight_through == nullptr) return run;
    run.weight_through = weight_through + first;
    run.weight_before = first == 0 ? 0 : weight_through[first - 1];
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

// For a list of at most `bound` buckets. Writes 0, then for each of `bound` buckets whether it must
// be cut, and then the real number of buckets.
void mark_buckets(cudaStream_t stream, const BucketList& list, std::uint32_t bound,
                  std::uint64_t* marks);

// Writes this GPU's share of all `count` parts.
void cut_buckets(cudaStream_t stream, const SortedColumns& sorted, const BucketList& list,
                 const Parts& parts, std::size_t count);

// Writes 0, and then for each bucket how many will take its place.
void count_successors(cudaStream_t stream, const Parts& parts, std::uint64_t* counts);

// `places` are the running totals of those counts.
void replace_buckets(cudaStream_t stream, const BucketList& list, const Parts& parts,
                     const std::uint64_t* places, const BucketList& finer);

// Calls CutChooser::write for each column.
void choose_cuts(cudaStream_t stream, const BucketList& list, Column* columns, float* cuts);

}  // namespace treering::gpu
