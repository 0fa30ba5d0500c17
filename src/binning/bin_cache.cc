#include "binning/bin_cache.h"

#include <optional>
#include <utility>

#include "base/hash.h"
#include "collective/agree.h"
#include "dataset/tables/table_cache.h"

namespace treering {

KeptBins::KeptBins() : id_(random_id()) {}

BinLayout KeptBins::layout(Group& group, std::uint32_t max_bin,
                           const std::function<BinLayout()>& find) {
  std::vector<std::uint64_t> key = group.allgather_values(id_);
  key.push_back(max_bin);
  std::optional<BinLayout> held;
  {
    const std::scoped_lock lock(mutex_);
    if (found_with_ == key) held = layout_;
  }
  const BinLayout& layout = recall_or_compute(group, held, [&] { return find(); });
  const std::scoped_lock lock(mutex_);
  layout_ = layout;
  found_with_ = std::move(key);
  return layout;
}

std::shared_ptr<KeptBins> BinCache::bins_of(const Table& table, const Schema& schema) {
  if (!table.cache) return std::make_shared<KeptBins>();
  auto& cache = table.cache->entry<BinCache>();
  const std::scoped_lock lock(cache.mutex_);
  // Queries count, since the weights may be given for each query.
  if (!cache.bins_ || cache.table_schema_ != table.schema || cache.training_schema_ != schema ||
      !have_same_bits(cache.weights_, table.weights) ||
      (!table.weights.empty() && cache.query_starts_ != table.query_starts)) {
    cache.bins_ = std::make_shared<KeptBins>();
    cache.table_schema_ = table.schema;
    cache.training_schema_ = schema;
    cache.weights_ = table.weights;
    cache.query_starts_ = table.query_starts;
  }
  return cache.bins_;
}

}  // namespace treering
