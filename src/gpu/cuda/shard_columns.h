#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "gpu/cuda/raw_shard.h"
#include "gpu/kernels/radix_sort.h"
#include "gpu/kernels/raw_columns.h"
#include "gpu/kernels/refinement.h"

namespace treering::gpu {

// Counts and sorts the columns of one GPU's rows. A function whose name starts with `fetch` waits
// for the GPU, and the others only queue work once the rows are there. So a worker starts a step on
// all its GPUs before it fetches from any.
class ShardColumns {
 public:
  ShardColumns(RawShard& raw, const SharedValues& weights, double weight_scale, ThreadPool& pool,
               const Tuning& tuning);

  void mark_features(std::size_t words);
  std::vector<std::uint64_t> fetch_marks(std::size_t words) const;

  // Features are called by their places in this list from here on.
  void count_values(std::span<const std::uint32_t> features, bool find_highest);
  const std::vector<std::uint32_t>& fetch_counts();
  // Each place's highest order key, or 0 if it has no values. Only after `find_highest`.
  std::vector<std::uint32_t> fetch_highest() const;

  // As in ColumnSorter. `features` are those of the places.
  std::int64_t fetch_total_weight();
  std::size_t places_that_fit(std::span<const std::uint32_t> places) const;
  void sort(std::span<const std::uint32_t> places, std::span<const std::uint32_t> features);
  SortedColumns sorted(Range columns) const;

 private:
  bool weighted() const { return row_weights_ != nullptr; }
  void gather(std::span<const std::uint32_t> features);
  SortBuffers with_scratch(SortBuffers buffers, std::uint32_t count);
  void total_weights(const std::uint32_t* weights, std::uint32_t values);
  void sort_alone(std::size_t column);
  void sort_together(Range columns);

  RawShard& raw_;
  Stream stream_;
  double weight_scale_;
  const Tuning& tuning_;
  DeviceMemory memory_;
  float* row_weights_ = nullptr;

  Scratch<std::uint32_t> features_{memory_};
  Scratch<std::uint32_t> counters_{memory_};  // marks, then counts and highest keys, then positions
  std::vector<std::uint32_t> counts_;         // by place
  std::size_t most_values_ = 0;               // in one sort

  std::vector<std::uint32_t> starts_;  // of the sorted columns, and where the last one ends
  Scratch<std::uint32_t> device_starts_{memory_};
  Scratch<std::uint32_t> keys_{memory_};
  Scratch<std::uint32_t> weights_{memory_};
  Scratch<std::uint64_t> weight_before_{memory_};
  Scratch<std::uint32_t> spare_{memory_};
  Scratch<std::byte> cub_space_{memory_};
};

}  // namespace treering::gpu
