// Describes a table to the schema agreement.

#include <algorithm>
#include <atomic>

#include "collective/agree.h"
#include "dataset/categories/table_categories.h"
#include "dataset/device_rows.h"
#include "dataset/schema/agreement.h"

namespace treering {
namespace {

// Returns false, and marks nothing, if a value is not one of its column's codes.
bool mark_on_device(const Piece& piece, std::span<const std::size_t> limits,
                    std::vector<std::vector<std::atomic<bool>>>& seen) {
  const DeviceRows& rows = *piece.on_device();
  const auto summaries = rows.summarise({0, std::min(limits.size(), piece.rows.width)});
  for (std::size_t i = 0; i < summaries.size(); ++i) {
    if (limits[i] > 0 && !summaries[i].all_codes(limits[i])) return false;
  }
  const std::vector<std::vector<bool>> found = rows.find_codes(limits);
  for (std::size_t i = 0; i < limits.size(); ++i) {
    for (std::size_t code = 0; code < limits[i]; ++code) {
      if (found[i][code]) seen[i][code] = true;
    }
  }
  return true;
}

// For each column with a limit above 0, which of the codes below that limit occur.
std::vector<std::vector<std::atomic<bool>>> find_codes(const Table& table,
                                                       std::span<const std::size_t> limits,
                                                       ThreadPool& pool) {
  std::vector<std::vector<std::atomic<bool>>> seen(limits.begin(), limits.end());
  Range features{limits.size(), 0};
  for (std::size_t i = 0; i < limits.size(); ++i) {
    if (limits[i] > 0) features = {std::min(features.begin, i), i + 1};
  }
  if (features.end == 0) return seen;
  const auto on_device = [&](const Piece& piece) { return mark_on_device(piece, limits, seen); };
  scan_values(table.values(), pool, on_device, [&](Range rows) {
    table.values().for_each_value(rows, features, [&](std::size_t row, std::size_t i, float code) {
      if (limits[i] == 0) return;
      if (!is_code(code, limits[i])) {
        refuse("row {} has {} in {}, whose categories have the codes 0 to {}", row, code,
               column_name(table.schema, i), limits[i] - 1);
      }
      std::atomic<bool>& flag = seen[i][static_cast<std::size_t>(code)];
      if (!flag.load(std::memory_order_relaxed)) flag.store(true, std::memory_order_relaxed);
    });
  });
  return seen;
}

// `occurs` says which of the column's codes some row has.
SeenColumn see_categories(const Table& table, std::size_t source,
                          std::span<const std::atomic<bool>> occurs) {
  const CategorySource& from = table.category_source(source);
  SeenColumn seen{ColumnKind::kNames, from.type, from.one_list};
  for (std::size_t code = 0; code < occurs.size(); ++code) {
    const std::string& name = table.schema.info[source].categories.names[code];
    if (from.declares(code) && seen.declared.size() <= kMaxBins) seen.declared.push_back(name);
    if (occurs[code] && seen.used.size() <= kMaxBins) seen.used.push_back(name);
  }
  return seen;
}

std::vector<SeenColumn> see_columns(const Table& table, const Schema* known,
                                    const ColumnOrder& order, ThreadPool& pool) {
  const Schema& own = table.schema;
  const Schema& model = known != nullptr ? *known : own;
  if (!own.has_categories() && !model.has_categories()) return {};
  std::vector<SeenColumn> columns(model.features);
  std::vector<std::size_t> limits(std::max(own.features, model.features));
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const std::size_t source = order[i];
    columns[i].kind = kind_of(own, source);
    if (!model.categorical(i)) continue;
    if (columns[i].kind == ColumnKind::kNames) {
      limits[source] = own.info[source].categories.names.size();
    } else if (kind_of(model, i) == ColumnKind::kNames) {
      if (declared_numeric(own, source) && has_values(table, source)) {
        refuse("{} has numbers, but in the model it has categories; make it categorical",
               column_name(own, source));
      }
      limits[source] = model.info[i].categories.names.size();
    }
  }
  const auto occurs = find_codes(table, limits, pool);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].kind != ColumnKind::kNames) continue;
    // In a text file, the cells of a model's nameless categories are the codes themselves.
    if (kind_of(model, i) == ColumnKind::kCodes && map_to_codes(table, order[i])) continue;
    columns[i] = see_categories(table, order[i], occurs[order[i]]);
  }
  return columns;
}

// A column with no values has whatever type its library guessed, so it does not count as times.
Reading see_reading(const Table& table) {
  Reading own{table.schema.reading.missing, table.schema.reading.times,
              !table.base_margins.empty()};
  std::erase_if(own.times, [&](const TimeFeature& time) {
    return table.schema.categorical(time.feature) || !has_values(table, time.feature);
  });
  return own;
}

}  // namespace

Schema agree_on_schema(Group& group, const Table& training, const Schema* known, ThreadPool& pool) {
  SeenRows seen;
  ColumnOrder order;
  check_together(group, [&] {
    if (training.rows() == 0) return;
    if (known != nullptr) order = match_columns(training, *known, "the model");
    seen = {.is_blank = false,
            .sparse = training.sparse(),
            .features = training.schema.features,
            .names = training.schema.names,
            .columns = see_columns(training, known, order, pool),
            .classes = training.schema.classes,
            .reading = see_reading(training)};
  });
  const auto is_filled = [&](std::size_t column) { return has_values(training, order[column]); };
  return make_schema(merge_workers(group, seen, known, is_filled), known);
}

std::vector<std::string> agree_on_column_names(Group& group, const Table& training) {
  std::vector<std::string> names = training.schema.names;
  const std::size_t own = training.rows() > 0 ? group.rank() : group.size();
  const std::size_t first = group.allreduce_value(own, min_of<std::size_t>());
  if (first < group.size()) group.broadcast_value(names, first);
  return names;
}

}  // namespace treering
