#include "dataset/categories/table_categories.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/text.h"
#include "collective/agree.h"
#include "dataset/device_rows.h"
#include "formats/cells/cells.h"
#include "formats/cells/dates.h"

namespace treering {
namespace {

// Returns a column's own categories. It keeps them even if `feature_types` calls it numeric by
// mistake.
std::span<const std::string> names_in(const Table& table, std::size_t source) {
  if (source >= table.schema.info.size()) return {};
  return table.schema.info[source].categories.names;
}

CodeMap map_of(const std::map<float, float>& codes) {
  CodeMap map;
  for (const auto& [key, code] : codes) {
    map.keys.push_back(key);
    map.codes.push_back(code);
  }
  return map;
}

// Maps a column of numbers. The map is empty unless float32 tells all of the categories apart.
//
// A text file's column is numeric if its own cells happen to be, or if they are yes and no. A
// frame's is numeric by its type, and may well hold codes by mistake if the categories are not all
// numbers.
CodeMap map_numbers(const Categories& to, bool from_text_file) {
  const bool truths = from_text_file && std::ranges::all_of(to.names, [](const std::string& name) {
                        return to_truth(without_padding(name)) || reads_as_missing(name);
                      });
  std::map<float, float> codes;
  for (std::size_t code = 0; code < to.names.size(); ++code) {
    CategoryValue value = category_value(to.names[code]);
    if (const auto truth = to_truth(value.text); truth && truths)
      value = {CategoryValue::kNumber, truth->value ? 1.0 : 0.0};
    if (value.kind == CategoryValue::kWord && (from_text_file || reads_as_missing(value.text)))
      continue;
    if (value.kind != CategoryValue::kNumber || !(std::abs(value.number) < 0x1p24)) return {};
    if (!codes.emplace(narrow(value.number), static_cast<float>(code)).second) return {};
  }
  return map_of(codes);
}

// A float32 holds a date to about a minute, so only dates on a quarter of an hour are told apart.
// Midnight is on a quarter of an hour in every time zone.
constexpr double kQuarterHour = 900;

// Maps a column of dates. The map is empty unless all of the categories are such dates.
CodeMap map_dates(const Categories& to) {
  std::map<float, float> codes;
  for (std::size_t code = 0; code < to.names.size(); ++code) {
    const std::string_view name = without_padding(to.names[code]);
    const std::optional<double> seconds = iso_seconds(name);
    if (!seconds || kind_of_iso_time(name) != TimeKind::kDate) return {};
    if (std::fmod(*seconds, kQuarterHour) != 0) return {};
    if (!codes.emplace(narrow(*seconds), static_cast<float>(code)).second) return {};
  }
  return map_of(codes);
}

std::string describe_value(float value, TimeKind kind) {
  if (kind != TimeKind::kDate) return fmt::format("{}", value);
  const double nearest = std::round(value / kQuarterHour) * kQuarterHour;
  const auto seconds = static_cast<std::time_t>(narrow(nearest) == value ? nearest : value);
  return fmt::format("{:%F %R}", fmt::gmtime(seconds));
}

// Each value with the number of rows that have it. A GPU only says which values occur.
struct ValueCounts {
  std::map<float, std::uint64_t> rows;
  bool complete = true;
};

// Returns false if the values are not codes, so that the host must read them.
bool find_lost_on_device(const DeviceRows& rows, std::size_t source, const CodeMap& map,
                         ValueCounts& lost) {
  constexpr std::size_t kMostCodes = 1U << 24;
  const ValueSummary summary = rows.summarise({source, source + 1})[0];
  if (!summary.has_numbers()) return true;
  if (!summary.all_codes(kMostCodes)) return false;
  std::vector<std::size_t> limits(source + 1);
  limits[source] = static_cast<std::size_t>(summary.highest()) + 1;
  const std::vector<bool> found = rows.find_codes(limits)[source];
  for (std::size_t code = 0; code < found.size(); ++code) {
    if (!found[code] || !std::isnan(map(static_cast<float>(code)))) continue;
    lost.rows.try_emplace(static_cast<float>(code));
    lost.complete = false;
  }
  return true;
}

// The values of a column that `map` makes missing.
ValueCounts find_lost_values(const Table& table, std::size_t source, const CodeMap& map) {
  constexpr std::size_t kMostValues = kMaxBins;  // the rows of any others go to the last of these
  const Dataset& data = table.values();
  ValueCounts lost;
  data.for_each_piece({0, data.rows()}, [&](const Piece& piece, Range rows, std::size_t first) {
    const DeviceRows* const on_device = piece.on_device();
    if (on_device != nullptr && find_lost_on_device(*on_device, source, map, lost)) return;
    data.for_each_value(
        {first, first + rows.size()}, {source, source + 1},
        [&](std::size_t /*row*/, std::size_t /*feature*/, float value) {
          if (!std::isnan(map(value))) return;
          ++(lost.rows.size() < kMostValues ? lost.rows[value] : lost.rows.rbegin()->second);
        });
  });
  return lost;
}

// On the host it looks at the first rows only, so that a large array costs no pass of its own.
bool has_code_beyond(const Table& table, std::size_t source, std::size_t codes) {
  constexpr std::size_t kRowsSearched = 4096;
  const auto limit = static_cast<float>(codes);
  const Dataset& data = table.values();
  bool found = false;
  data.for_each_piece({0, std::min(data.rows(), kRowsSearched)}, [&](const Piece& piece, Range rows,
                                                                     std::size_t first) {
    if (const DeviceRows* const on_device = piece.on_device()) {
      const ValueSummary summary = on_device->summarise({source, source + 1})[0];
      found = found || (summary.has_numbers() && summary.highest() >= limit);
      return;
    }
    data.for_each_value(
        {first, first + rows.size()}, {source, source + 1},
        [&](std::size_t, std::size_t, float code) { found = found || code >= limit; });
  });
  return found;
}

// An array holds codes. Negative ones stand for missing values, as in pandas.
void find_unknown_codes(const Table& table, std::size_t source, const Schema& model,
                        const CodeMap& map, UnknownCategories& unknown) {
  if (map.codes.empty() || !has_code_beyond(table, source, map.codes.size())) return;
  const CategoryIndex index(model.info[map.feature].categories);
  const ValueCounts lost = find_lost_values(table, source, map);
  for (const auto& [code, count] : lost.rows) {
    if (code < 0 || std::ranges::binary_search(model.reading.missing.numbers, code)) continue;
    const std::string name = fmt::format("{}", code);
    if (!std::isnan(index.code_of(name, CategoryType::kValues))) {
      refuse(
          "{} has {}, which is one of the model's categories, but an array must hold their codes, "
          "from 0 to {}\n  next: give a data frame, or each category's place in get_categories()",
          column_name(model, map.feature), name, map.codes.size() - 1);
    }
    unknown.add(map.feature, name, Mismatch::kNew,
                lost.complete ? std::optional(count) : std::nullopt);
  }
}

// The number 1.1 has the name of the category "1.1", but may as well have been read from "1.10".
void find_ambiguous_numbers(const Table& table, std::size_t source, const Schema& model,
                            std::size_t feature, UnknownCategories& unknown) {
  const Categories& categories = model.info[feature].categories;
  const std::span<const std::string> names = names_in(table, source);
  if (table.category_source(source).type != CategoryType::kValues || categories.integers ||
      names.empty() || std::ranges::equal(names, categories.names))
    return;
  std::set<CategoryValue> oddly_spelt;
  for (const std::string& name : categories.names) {
    if (!is_plainly_spelt(name)) oddly_spelt.insert(category_value(name));
  }
  if (oddly_spelt.empty()) return;
  for (const std::string& name : names) {
    if (oddly_spelt.contains(category_value(name)) && is_plainly_spelt(name) &&
        std::ranges::count(categories.names, name) > 0)
      unknown.add(feature, name, Mismatch::kAmbiguous, std::nullopt);
  }
}

void find_unknown_in(const Table& table, std::size_t source, const Schema& model,
                     const CodeMap& map, UnknownCategories& unknown) {
  const std::span<const std::string> names = names_in(table, source);
  const auto is_lost = [](float code) { return std::isnan(code); };
  if (!std::ranges::all_of(map.codes, is_lost)) unknown.add_match(map.feature);
  if (names.empty() && map.keys.empty()) {
    find_unknown_codes(table, source, model, map, unknown);
    return;
  }
  if (!names.empty() && std::ranges::none_of(map.codes, is_lost)) return;
  const ValueCounts lost = find_lost_values(table, source, map);
  if (lost.rows.empty()) return;
  const CategoryIndex index(model.info[map.feature].categories);
  for (const auto& [value, count] : lost.rows) {
    const auto rows = lost.complete ? std::optional(count) : std::nullopt;
    if (names.empty()) {
      if (std::ranges::binary_search(model.reading.missing.numbers, value)) continue;
      unknown.add(map.feature, describe_value(value, table.schema.reading.time_of(source)),
                  Mismatch::kNew, rows);
    } else if (is_code(value, names.size())) {
      const std::string& name = names[static_cast<std::size_t>(value)];
      unknown.add(map.feature, name, index.mismatch(name, table.category_source(source).type),
                  rows);
    }
  }
}

// A text file's cells lost their padding when the table was read, before the model was known.
void require_no_lost_padding(const Table& table, std::size_t source, const Categories& categories) {
  if (!padding_matters(categories.names)) return;
  refuse(
      "the model has categories in {} that differ only in the spaces around them, which a DMatrix "
      "of a text file leaves out\n  next: read the file with pandas or Polars, or score it with "
      "`treering predict`",
      column_name(table.schema, source));
}

}  // namespace

std::optional<CodeMap> map_to_categories(const Table& table, std::size_t source,
                                         const Categories& categories) {
  const std::span<const std::string> names = names_in(table, source);
  MissingWordCodes missing_words;
  if (table.from_text_file) {
    require_no_lost_padding(table, source, categories);
    missing_words = MissingWordCodes(categories.names);
  }
  CodeMap map;
  if (!names.empty()) {
    const bool same = std::ranges::mismatch(names, categories.names).in1 == names.end();
    if (same && missing_words.empty()) return std::nullopt;
    map.codes = CategoryIndex(categories).codes_of(names, table.category_source(source).type);
  } else if (const TimeKind time = table.schema.reading.time_of(source); time != TimeKind::kNone) {
    if (time == TimeKind::kDate && !table.schema.categorical(source)) map = map_dates(categories);
  } else if (declared_numeric(table.schema, source)) {
    map = map_numbers(categories, table.from_text_file);
  } else {
    map = CodeMap::identity(0, categories.names.size());
  }
  map.missing_words = std::move(missing_words);
  return map;
}

std::optional<CodeMap> map_to_codes(const Table& table, std::size_t source) {
  if (!table.from_text_file || names_in(table, source).empty()) return std::nullopt;
  CodeMap map;
  for (const std::string& name : names_in(table, source)) {
    const float code = narrow(to_number(name).value_or(-1));
    if (!is_code(code) && !reads_as_missing(name)) return std::nullopt;
    map.codes.push_back(is_code(code) ? code : kMissing);
  }
  return map;
}

void find_unknown_categories(const Table& table, const Schema& model, const Recoding& recoding,
                             UnknownCategories& unknown) {
  auto map = recoding.maps.begin();
  for (std::size_t feature = 0; feature < model.info.size(); ++feature) {
    const bool mapped = map != recoding.maps.end() && map->feature == feature;
    if (kind_of(model, feature) == ColumnKind::kNames) {
      const std::size_t source = recoding.sources.empty() ? feature : recoding.sources[feature];
      find_ambiguous_numbers(table, source, model, feature, unknown);
      if (mapped) {
        find_unknown_in(table, source, model, *map, unknown);
      } else {
        unknown.add_match(feature);
      }
    }
    if (mapped) ++map;
  }
}

void require_declared_codes(const Table& table, const Schema& model, Naming naming,
                            const std::function<bool(std::size_t feature)>& is_used) {
  if (table.rows() == 0 || !table.schema.has_categories()) return;
  std::optional<ColumnOrder> order;
  for (std::size_t feature = 0; feature < model.info.size(); ++feature) {
    if (kind_of(model, feature) != ColumnKind::kCodes) continue;
    if (!order) order = match_columns(table, model, "the model", naming);
    const std::size_t source = (*order)[feature];
    if (names_in(table, source).empty() || table.category_source(source).one_list) continue;
    if (map_to_codes(table, source) || !is_used(feature) || !has_values(table, source)) continue;
    refuse(
        "the model has no names for the categories in {}, so their order counts, but the data does "
        "not declare one order\n  next: give it the codes, or the list of categories that the "
        "model was trained on, as a pandas Categorical, a Polars Enum or an ordered dictionary",
        column_name(table.schema, source));
  }
}

std::string check_categories(Group& group, std::span<const NamedTable> sets, const Schema& model,
                             const std::function<bool(std::size_t feature)>& is_used) {
  if (sets.empty() || !model.has_categories()) return {};
  std::vector<UnknownCategories> own(sets.size());
  check_together(group, [&] {
    for (std::size_t i = 0; i < sets.size(); ++i) {
      const Table& table = sets[i].table;
      if (table.rows() == 0) continue;
      require_declared_codes(table, model, Naming::kSameNames, is_used);
      find_unknown_categories(table, model, plan_recoding(table, model, "the model"), own[i]);
    }
  });
  const auto all = group.allgather_values(own);
  std::string warnings;
  for (std::size_t i = 0; i < sets.size(); ++i) {
    UnknownCategories unknown;
    for (const auto& of_rank : all) unknown.add(of_rank[i]);
    const std::string data = "the set " + quote(sets[i].name);
    unknown.check_types(model, data);
    const std::string warning = unknown.warning(model, data);
    if (!warning.empty()) warnings += (warnings.empty() ? "" : "\n") + warning;
  }
  return warnings;
}

}  // namespace treering
