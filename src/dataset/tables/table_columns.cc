#include "dataset/tables/table_columns.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "base/text.h"
#include "dataset/categories/table_categories.h"
#include "dataset/device_rows.h"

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

}  // namespace treering
