#include "gpu/cuda/gpu_sorter.h"

#include <algorithm>
#include <utility>

#include "base/buffer.h"
#include "gpu/cuda/shard_buckets.h"
#include "gpu/cuda/shard_columns.h"

namespace treering::gpu {
namespace {

class GpuRefinement final : public Refinement {
 public:
  GpuRefinement(const std::deque<ShardColumns>& columns, Range sorted, std::uint32_t max_bin,
                std::deque<ShardBuckets>& shards, ThreadPool& pool)
      : shards_(shards), pool_(pool) {
    for (std::size_t i = 0; i < shards.size(); ++i)
      shards[i].propose_wholes(columns[i].sorted(sorted), max_bin);
  }

  bool propose() override {
    if (!std::exchange(started_, true)) return true;
    for (ShardBuckets& shard : shards_) shard.plan_step();
    const ShardBuckets::Step step = shards_[0].fetch_step();
    for (ShardBuckets& shard : shards_) shard.propose_parts(step);
    return step.cut > 0;
  }

  std::span<Bucket> parts() override {
    constexpr std::size_t kPartsPerTask = 1U << 14;
    if (std::exchange(on_host_, true)) return parts_;
    parts_.resize(shards_[0].part_count());
    shards_[0].fetch_parts(parts_);
    for (std::size_t shard = 1; shard < shards_.size(); ++shard) {
      more_.resize(parts_.size());
      shards_[shard].fetch_parts(more_);
      pool_.run_ranges(parts_.size(), kPartsPerTask, [&](Range range, std::size_t /*thread*/) {
        for (std::size_t i = range.begin; i < range.end; ++i) parts_[i] = join(parts_[i], more_[i]);
      });
    }
    return parts_;
  }

  void adopt() override {
    for (ShardBuckets& shard : shards_) {
      if (on_host_ || shards_.size() > 1) shard.replace_parts(parts());
      shard.adopt();
    }
    on_host_ = false;
  }

  void choose_cuts(std::int64_t total_weight, std::span<Column> columns,
                   std::span<float> cuts) override {
    shards_[0].choose_cuts(total_weight, columns, cuts);
  }

 private:
  std::deque<ShardBuckets>& shards_;
  ThreadPool& pool_;
  bool started_ = false;  // the constructor has proposed the first parts already
  bool on_host_ = false;  // `parts_` has this step's parts
  Buffer<Bucket> parts_;
  Buffer<Bucket> more_;
};

class GpuSorter final : public ColumnSorter {
 public:
  GpuSorter(std::deque<RawShard>& shards, const TrainingData& data, double weight_scale,
            ThreadPool& pool, const Tuning& tuning)
      : schema_(data.schema), pool_(pool) {
    for (RawShard& shard : shards) {
      columns_.emplace_back(shard, data.sets[0].weights, weight_scale, pool, tuning);
      buckets_.emplace_back(shard.stream());
    }
  }

  void mark_features(std::span<std::uint64_t> seen) override {
    for (ShardColumns& shard : columns_) shard.mark_features(seen.size());
    for (const ShardColumns& shard : columns_)
      std::ranges::transform(seen, shard.fetch_marks(seen.size()), seen.begin(), std::bit_or{});
  }

  std::vector<std::uint64_t> count_values(const IndexSet& features) override {
    features_.resize(features.size());
    for (std::size_t place = 0; place < features.size(); ++place)
      features_[place] = features[place];
    for (ShardColumns& shard : columns_) shard.count_values(features_, schema_.has_categories());
    std::vector<std::uint64_t> counts(features.size());
    for (ShardColumns& shard : columns_)
      std::ranges::transform(counts, shard.fetch_counts(), counts.begin(), std::plus{});
    return counts;
  }

  // The pass that counted the values has found the highest ones too.
  void count_categories(Range features, std::span<std::uint32_t> counts) override {
    for (const ShardColumns& shard : columns_) {
      const std::vector<std::uint32_t> highest = shard.fetch_highest();
      for (std::size_t place = 0; place < highest.size(); ++place) {
        const std::uint32_t feature = features_[place];
        if (feature < features.begin || feature >= features.end) continue;
        if (!schema_.categorical(feature) || highest[place] == 0) continue;
        const auto code = static_cast<std::uint32_t>(from_order_key(highest[place]));
        counts[feature] = std::max(counts[feature], code + 1);
      }
    }
  }

  std::int64_t total_weight() override {
    std::int64_t total = 0;
    for (ShardColumns& shard : columns_) total += shard.fetch_total_weight();
    return total;
  }

  std::size_t places_that_fit(std::span<const std::uint32_t> places) override {
    for (const ShardColumns& shard : columns_) places = places.first(shard.places_that_fit(places));
    return places.size();
  }

  void sort(std::span<const std::uint32_t> places) override {
    std::vector<std::uint32_t> features;
    features.reserve(places.size());
    for (const std::uint32_t place : places) features.push_back(features_[place]);
    for (ShardColumns& shard : columns_) shard.sort(places, features);
  }

  std::unique_ptr<Refinement> refinement(Range sorted, std::uint32_t max_bin) override {
    return std::make_unique<GpuRefinement>(columns_, sorted, max_bin, buckets_, pool_);
  }

 private:
  const Schema& schema_;
  ThreadPool& pool_;
  std::vector<std::uint32_t> features_;  // by place
  std::deque<ShardColumns> columns_;     // by GPU
  std::deque<ShardBuckets> buckets_;
};

}  // namespace

// The sorts take at most half of what the raw values leave, or else what one column needs.
bool can_sort(const RawShard& shard) {
  constexpr std::size_t kBytesForBuckets = std::size_t{384} << 20;  // of the largest batch
  constexpr std::size_t kBytesOfWeightedRow = 28;
  return available_memory(shard.stream()) >=
         shard.bytes_to_become_resident() + kBytesForBuckets +
             std::max(kBytesForBuckets, shard.rows().size() * kBytesOfWeightedRow);
}

std::unique_ptr<ColumnSorter> gpu_sorter(std::deque<RawShard>& shards, const TrainingData& data,
                                         double weight_scale, ThreadPool& pool,
                                         const Tuning& tuning) {
  return std::make_unique<GpuSorter>(shards, data, weight_scale, pool, tuning);
}

}  // namespace treering::gpu
