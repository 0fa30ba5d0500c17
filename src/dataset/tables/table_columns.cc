#include "dataset/tables/table_columns.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "base/text.h"
#include "dataset/categories/table_categories.h"
#include "dataset/device_rows.h"
#include "formats/cells/dates.h"

namespace treering {
namespace {

std::vector<std::uint32_t> find_names(const std::vector<std::string>& ours,
                                      const std::vector<std::string>& wanted,
                                      std::string_view owner, Naming naming) {
  std::unordered_map<std::string_view, std::uint32_t> unused;
  for (std::uint32_t i = 0; i < ours.size(); ++i) {
    if (!unused.emplace(ours[i], i).second) {
      refuse("two columns are named {}; rename one", quote(ours[i]));
    }
  }
  std::vector<std::uint32_t> sources;
  std::vector<std::string> absent;
  for (const std::string& name : wanted) {
    if (const auto found = unused.extract(name)) {
      sources.push_back(found.mapped());
    } else {
      absent.push_back(name);
    }
  }
  // Where a frame only numbers its columns, one more may have moved all the others.
  const auto is_harmless = [&](const auto& extra) {
    return naming == Naming::kNeededNames &&
           (wanted[0] != "0" || !parse_as<std::size_t>(extra.first));
  };
  if (absent.empty() && std::ranges::all_of(unused, is_harmless)) return sources;
  std::vector<std::string> extra = ours;
  std::erase_if(extra, [&](const std::string& name) { return !unused.contains(name); });
  refuse(
      "feature_names mismatch: the data{}{}{}\n  next: give it the same columns as {}, in any "
      "order",
      absent.empty() ? "" : " lacks " + quote_list(absent),
      absent.empty() || extra.empty() ? "" : ", and",
      extra.empty() ? "" : fmt::format(" has {}, unknown to {}", quote_list(extra), owner), owner);
}

std::optional<CodeMap> map_column(const Table& table, std::size_t source, const Schema& schema,
                                  std::size_t feature, std::string_view owner) {
  const ColumnKind ours = kind_of(table.schema, source);
  const ColumnKind theirs = kind_of(schema, feature);
  const auto require_empty = [&](std::string_view next_step) {
    if (!has_values(table, source)) return;
    refuse("{} has {}, but in {} it has {}; {}", column_name(table.schema, source), describe(ours),
           owner, describe(theirs), next_step);
  };
  if (theirs == ColumnKind::kNumbers && ours == ColumnKind::kNames) {
    require_empty("convert it to numbers");
  }
  if (theirs == ColumnKind::kNumbers) return std::nullopt;
  if (theirs == ColumnKind::kCodes) return map_to_codes(table, source);
  std::optional<CodeMap> map = map_to_categories(table, source, schema.info[feature].categories);
  if (map && map->codes.empty())
    require_empty(table.from_text_file ? "make it categorical, with ?categorical= after the path"
                                       : "make it categorical");
  return map;
}

bool piece_has_values(const Piece& piece, std::size_t feature) {
  constexpr std::size_t kRowsAtOnce = 4096;
  const Range features{feature, feature + 1};
  if (const DeviceRows* const on_device = piece.on_device()) {
    return feature < piece.rows.width && on_device->summarise(features)[0].has_numbers();
  }
  Tile tile;
  bool found = false;
  for (std::size_t row = 0; row < piece.rows.count && !found;) {
    const Window window =
        piece.read({row, std::min(piece.rows.count, row + kRowsAtOnce)}, features, tile);
    for (std::size_t i = 0; i < window.rows.count; ++i, ++row) {
      window.for_each(i, features, [&](std::size_t, float) { found = true; });
    }
  }
  return found;
}

TimeKind time_in(const Schema& schema, std::size_t feature) {
  return schema.categorical(feature) ? TimeKind::kNone : schema.reading.time_of(feature);
}

std::string_view describe_column(const Schema& schema, std::size_t feature) {
  return schema.categorical(feature) ? "categories" : describe(time_in(schema, feature));
}

}  // namespace

bool declared_numeric(const Schema& schema, std::size_t feature) {
  return feature < schema.info.size() && !schema.info[feature].categorical;
}

bool has_values(const Table& table, std::size_t feature) {
  return std::ranges::any_of(table.values().pieces(),
                             [&](const Piece& piece) { return piece_has_values(piece, feature); });
}

ColumnOrder match_columns(const Table& table, const Schema& schema, std::string_view owner,
                          Naming naming) {
  const Schema& own = table.schema;
  if (naming != Naming::kByPosition && !own.names.empty() && !schema.names.empty() &&
      own.names != schema.names) {
    return {find_names(own.names, schema.names, owner, naming)};
  }
  const bool may_differ = table.sparse() && (own.features < schema.features || table.open_ended);
  if (own.features != schema.features && !may_differ) {
    refuse("the data has {}, but {} has {}; give it the same columns",
           count_of(own.features, "feature"), owner, schema.features);
  }
  return {};
}

Recoding plan_recoding(const Table& table, const Schema& schema, std::string_view owner,
                       Naming naming) {
  ColumnOrder order = match_columns(table, schema, owner, naming);
  Recoding recoding{.features = schema.features};
  const bool any = schema.has_categories() || table.schema.has_categories();
  for (std::uint32_t feature = 0; any && feature < schema.features; ++feature) {
    if (auto map = map_column(table, order[feature], schema, feature, owner)) {
      recoding.maps.emplace_back(std::move(map.value())).feature = feature;
    }
  }
  recoding.sources = std::move(order.sources);
  return recoding;
}

void require_same_times(const Table& table, const Schema& model, Naming naming) {
  if (table.schema.reading.times.empty() && model.reading.times.empty()) return;
  const ColumnOrder order = match_columns(table, model, "the model", naming);
  for (std::size_t feature = 0; feature < model.features; ++feature) {
    const std::size_t source = order[feature];
    const TimeKind given = time_in(table.schema, source);
    // Dates find their categories as numbers do.
    if (given == TimeKind::kDate && kind_of(model, feature) == ColumnKind::kNames) continue;
    // Only text files could give times to a model that does not mark them.
    const bool may_be_unmarked = table.from_text_file && !model.categorical(feature);
    const bool fits =
        may_be_unmarked ? model.reading.accepts(feature, given) : given == time_in(model, feature);
    if (fits || !has_values(table, source)) continue;
    const std::string_view wanted = describe_column(model, feature);
    refuse("{} has {}, but in the model it has {}\n  next: give it as {}{}",
           column_name(table.schema, source), describe_column(table.schema, source), wanted, wanted,
           given == TimeKind::kNone
               ? ", from a data frame, a table file or Matrix::set_times; or, to have the model "
                 "take plain seconds, remove its attribute treering_times"
               : ", as in training");
  }
}

void require_base_margins(const Dataset& data, const Schema& model) {
  if (!model.reading.base_margins || data.rows() == 0 || !data.base_margins.empty()) return;
  refuse(
      "the rows have no base_margin, but those that the model learns from have one\n  next: give "
      "these rows theirs, or zeros for the sum of the trees alone; or, to start from the base "
      "score, remove the trained model's attribute treering_base_margin");
}

std::vector<TimeFeature> joined_times(const Table& table, const Table& batch) {
  if (table.schema.reading.times.empty() && batch.schema.reading.times.empty()) return {};
  const ColumnOrder order = match_columns(batch, table.schema, "an earlier batch");
  std::vector<TimeFeature> times;
  for (std::uint32_t feature = 0; feature < table.schema.features; ++feature) {
    TimeKind kind = time_in(table.schema, feature);
    const TimeKind now = time_in(batch.schema, order[feature]);
    if (now != kind && has_values(batch, order[feature])) {
      if (has_values(table, feature)) {
        refuse("{} has {}, but in an earlier batch it has {}; give it one type in all batches",
               column_name(table.schema, feature), describe_column(batch.schema, order[feature]),
               describe_column(table.schema, feature));
      }
      kind = now;
    }
    if (kind != TimeKind::kNone) times.push_back({feature, kind});
  }
  return times;
}

}  // namespace treering
