#include "binning/bin_cache.h"

#include <algorithm>
#include <utility>

#include "base/hash.h"
#include "collective/agree.h"

namespace treering {
namespace {

// The two decide how the table's values are recoded.
Bytes both_schemas(const Table& table, const Schema& schema) {
  serial::Writer writer;
  writer.put(table.schema);
  writer.put(schema);
  return writer.take();
}

// Values on a GPU never change, and are not fetched to be compared.
bool are_same(const SharedValues& a, const SharedValues& b) {
  if (a.on_device() != b.on_device()) return false;
  return a.on_device() != nullptr || a.data() == b.data() || a.get() == b.get();
}

}  // namespace

// A BinnedMatrix refers to its layout, and this one outlives the trainer's.
struct KeptBins::Binned {
  Binned(const Dataset& data, BinLayout its_layout, ThreadPool& pool, std::size_t spare_bytes)
      : layout(std::move(its_layout)), matrix(data, layout, pool, spare_bytes) {}

  BinLayout layout;
  BinnedMatrix matrix;
};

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

std::shared_ptr<const BinnedMatrix> KeptBins::matrix(const Dataset& data, const BinLayout& layout,
                                                     ThreadPool& pool, std::size_t spare_bytes) {
  {
    const std::scoped_lock lock(mutex_);
    if (binned_ && encode(binned_->layout) == encode(layout)) return {binned_, &binned_->matrix};
    binned_.reset();  // first, so that two sets of bins are not in memory at once
  }
  const auto binned = std::make_shared<const Binned>(data, layout, pool, spare_bytes);
  const std::scoped_lock lock(mutex_);
  binned_ = binned;
  return {binned, &binned->matrix};
}

std::shared_ptr<KeptBins> BinCache::bins_of(const Table& table, const Schema& schema) {
  if (!table.bin_cache) return std::make_shared<KeptBins>();
  BinCache& cache = *table.bin_cache;
  Bytes schemas = both_schemas(table, schema);
  const std::scoped_lock lock(cache.mutex_);
  // Queries count, since the weights may be theirs.
  if (cache.schemas_ != schemas || !are_same(cache.weights_, table.weights) ||
      (!table.weights.empty() && cache.query_starts_ != table.query_starts)) {
    cache.bins_ = std::make_shared<KeptBins>();
    cache.schemas_ = std::move(schemas);
    cache.weights_ = table.weights;
    cache.query_starts_ = table.query_starts;
  }
  return cache.bins_;
}

void BinCache::check_once(const Table& table, const Schema& schema, bool binned,
                          const std::function<void()>& check) {
  if (!table.bin_cache) return check();
  BinCache& cache = *table.bin_cache;
  Bytes schemas = both_schemas(table, schema);
  {
    const std::scoped_lock lock(cache.mutex_);
    if (cache.checked_for_ == schemas && (cache.checked_for_binning_ || !binned)) return;
  }
  check();
  const std::scoped_lock lock(cache.mutex_);
  cache.checked_for_ = std::move(schemas);
  cache.checked_for_binning_ = binned;
}

}  // namespace treering
