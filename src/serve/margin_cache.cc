#include "serve/margin_cache.h"

#include <algorithm>

#include "serve/predict.h"

namespace treering {
namespace {

bool goes_by_name(const MarginCache::Query& query) {
  return query.naming != Naming::kByPosition && query.table.schema.names != query.schema.names;
}

std::vector<float> by_output(std::vector<float> by_row, std::size_t outputs, std::size_t threads) {
  constexpr std::size_t kRowsPerTask = 4096;
  if (outputs == 1) return by_row;
  const std::size_t rows = by_row.size() / outputs;
  std::vector<float> values(by_row.size());
  ThreadPool(threads).run_ranges(rows, kRowsPerTask, [&](Range range, std::size_t /*thread*/) {
    for (std::size_t k = 0; k < outputs; ++k) {
      for (std::size_t row = range.begin; row < range.end; ++row)
        values[k * rows + row] = by_row[row * outputs + k];
    }
  });
  return values;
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
  tables_.remove_if([](const auto& known) { return !known.get(); });
  const auto found = std::ranges::find_if(
      tables_, [&](const auto& known) { return known.belongs_to(table.cache.get()); });
  if (found != tables_.end()) {
    tables_.splice(tables_.begin(), tables_, found);
  } else {
    if (tables_.size() == kMaxTables) tables_.pop_back();
    tables_.emplace_front(*table.cache, std::make_shared<OfTable>());
  }
  return tables_.front().get();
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
  SharedValues margins = by_output(std::move(by_row), predictor.width(), threads);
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
