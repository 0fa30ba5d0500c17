#include "serve/margin_cache.h"

#include <algorithm>
#include <list>

#include "base/transpose.h"
#include "serve/predict.h"

namespace treering {
namespace {

bool goes_by_name(const MarginCache::Query& query) {
  return query.naming != Naming::kByPosition && query.table.schema.names != query.schema.names;
}

}  // namespace

struct MarginCache::Entry {
  explicit Entry(const Query& query)
      : table_schema(query.table.schema),
        schema(query.schema),
        by_name(goes_by_name(query)),
        base_margins(query.table.base_margins),
        objective(query.model.objective),
        base_score(query.model.base_score) {}

  // Whether adding rounds to these margins gives those of the query.
  bool leads_to(const Query& query) const {
    return rounds <= query.rounds && objective == query.model.objective &&
           have_same_bits(base_score, query.model.base_score) && by_name == goes_by_name(query) &&
           table_schema == query.table.schema && schema == query.schema &&
           have_same_bits(base_margins, query.table.base_margins);
  }

  Schema table_schema;
  Schema schema;
  bool by_name;
  SharedValues base_margins;
  Objective objective;
  SharedValues base_score;

  std::size_t rounds = 0;
  SharedValues margins;
};

struct MarginCache::OfTable {
  // The entry that leaves the fewest rounds to add, if any. It moves to the front.
  Entry* nearest(const Query& query) {
    auto best = entries.end();
    for (auto entry = entries.begin(); entry != entries.end(); ++entry) {
      if ((best == entries.end() || entry->rounds > best->rounds) && entry->leads_to(query))
        best = entry;
    }
    if (best == entries.end()) return nullptr;
    entries.splice(entries.begin(), entries, best);
    return &entries.front();
  }

  std::list<Entry> entries;  // The one that was used last comes first.
  std::size_t fewest_rounds_requested = SIZE_MAX;
  bool in_demand = false;
};

// The caller holds the lock. The result is null for a table whose values may change.
std::shared_ptr<MarginCache::OfTable> MarginCache::entries_of(const Table& table) {
  if (!table.cache) return nullptr;
  const std::weak_ptr<TableCache> key = table.cache->weak_from_this();
  if (const auto found = tables_.find(key); found != tables_.end()) return found->second.get();
  // A sweep waits until the map has doubled, so that it costs each new table a constant time.
  if (tables_.size() > 2 * size_after_sweep_) {
    std::erase_if(tables_, [](const auto& known) { return known.first.expired(); });
    size_after_sweep_ = tables_.size();
  }
  return tables_.try_emplace(key, *table.cache, std::make_shared<OfTable>()).first->second.get();
}

SharedValues MarginCache::margins(const Query& query, Dataset data, const GpuRequest& gpus,
                                  std::int32_t nthread) {
  std::size_t first_round = 0;
  if (const std::scoped_lock lock(mutex_); const auto known = entries_of(query.table)) {
    known->in_demand = true;
    if (const Entry* const entry = known->nearest(query)) {
      if (entry->rounds == query.rounds) return entry->margins;
      first_round = entry->rounds;
      data.base_margins = entry->margins;
    }
  }
  const ModelPredictor predictor(
      query.model,
      {.kind = PredictionKind::kMargin, .rounds = {first_round, query.rounds}, .gpus = gpus});
  const std::size_t threads = predictor.threads_for(data, nthread);
  std::vector<float> by_row(data.rows() * predictor.width());
  predictor.predict(data, by_row, threads);
  count_walks(predictor.trees());
  SharedValues margins =
      predictor.width() == 1 ? std::move(by_row) : transposed(by_row, predictor.width(), threads);
  put(query, margins);
  return margins;
}

bool MarginCache::note_request(const Query& query) {
  const std::scoped_lock lock(mutex_);
  const auto known = entries_of(query.table);
  if (!known) return false;
  known->in_demand = true;
  known->fewest_rounds_requested = std::min(known->fewest_rounds_requested, query.rounds);
  return query.rounds > known->fewest_rounds_requested || known->nearest(query) != nullptr;
}

bool MarginCache::take_demand(const Table& table) {
  const std::scoped_lock lock(mutex_);
  const auto known = entries_of(table);
  return known && std::exchange(known->in_demand, false);
}

void MarginCache::put(const Query& query, SharedValues margins) {
  const std::scoped_lock lock(mutex_);
  const auto known = entries_of(query.table);
  if (!known) return;
  Entry* entry = known->nearest(query);
  if (entry == nullptr) {
    if (known->entries.size() == kMaxPerTable) known->entries.pop_back();
    entry = &known->entries.emplace_front(query);
  }
  entry->rounds = query.rounds;
  entry->margins = std::move(margins);
}

void MarginCache::clear() {
  const std::scoped_lock lock(mutex_);
  tables_.clear();
}

}  // namespace treering
