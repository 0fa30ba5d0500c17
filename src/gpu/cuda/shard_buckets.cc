#include "gpu/cuda/shard_buckets.h"

#include <utility>

#include "gpu/kernels/running_totals.h"

namespace treering::gpu {

void ShardBuckets::propose_wholes(const SortedColumns& sorted, std::uint32_t max_bin) {
  sorted_ = sorted;
  list_ = {sorted.count, max_bin, weight_limits_.reserve(sorted.count)};
  part_count_ = sorted.count;
  summarise_columns(stream_.use(), sorted, parts_.reserve(part_count_));
}

void ShardBuckets::total(std::uint64_t* values, std::uint32_t count) {
  const std::size_t bytes = scratch_to_total(count);
  total_in_place(stream_.use(), values, count, cub_space_.reserve(bytes), bytes);
}

void ShardBuckets::plan_step() {
  mark_buckets(stream_.use(), list_, bound_, cut_before_.reserve(bound_ + std::size_t{2}));
  total(cut_before_.data(), bound_ + 1);
}

ShardBuckets::Step ShardBuckets::fetch_step() const {
  const std::vector<std::uint64_t> last = stream_.fetch(cut_before_.data() + bound_, 2);
  return {last[0], last[1]};
}

void ShardBuckets::propose_parts(const Step& step) {
  bucket_count_ = static_cast<std::uint32_t>(step.buckets);
  part_count_ = step.cut * kPartsOfBucket;
  parts_.reserve(part_count_);
  cut_buckets(stream_.use(), sorted_, list_, parts(), part_count_);
}

BucketList ShardBuckets::next_list(std::size_t bound) {
  bound_ = static_cast<std::uint32_t>(bound);
  std::swap(lists_[0], lists_[1]);
  BucketList list = list_;
  list.starts = lists_[0].starts.reserve(list.column_count + std::size_t{1});
  list.buckets = lists_[0].buckets.reserve(bound);
  list.columns = lists_[0].columns.reserve(bound);
  return list;
}

void ShardBuckets::adopt() {
  if (list_.buckets == nullptr) {
    list_ = next_list(part_count_);
    return start_buckets(stream_.use(), parts_.data(), list_);
  }
  std::uint64_t* const places = places_.reserve(bucket_count_ + std::size_t{1});
  count_successors(stream_.use(), parts(), places);
  total(places, bucket_count_ + 1);
  const BucketList finer = next_list(bucket_count_ - part_count_ / kPartsOfBucket + part_count_);
  replace_buckets(stream_.use(), list_, parts(), places, finer);
  list_ = finer;
}

void ShardBuckets::choose_cuts(std::int64_t total_weight, std::span<Column> columns,
                               std::span<float> cuts) {
  columns_.assign(columns);
  gpu::choose_cuts(stream_.use(), list_, total_weight, columns_.data(), cuts_.reserve(cuts.size()));
  stream_.fetch_into(columns, columns_.data());
  stream_.fetch_into(cuts, cuts_.data());
}

}  // namespace treering::gpu
