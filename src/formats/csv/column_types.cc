#include "formats/csv/column_types.h"

#include <set>

#include "formats/cells/category_index.h"
#include "formats/cells/cells.h"
#include "formats/cells/dates.h"

namespace treering {
namespace {

// `clocks` are among the `dates`.
ColumnType plain_or_date(std::uint64_t numbers, std::uint64_t dates, std::uint64_t clocks) {
  if (dates <= numbers) return ColumnType::kPlain;
  return 2 * clocks > dates ? ColumnType::kClock : ColumnType::kDate;
}

// A lone "F" or "no" may as well be one category of several, so those need their opposites.
bool are_truths(const std::vector<std::string>& values) {
  std::set<TruthWords> words;
  std::set<bool> seen;
  for (const std::string& value : values) {
    float number = 0;
    const CellKind kind = classify(value, number);
    if (kind == CellKind::kEmpty || kind == CellKind::kGap) continue;
    if (kind == CellKind::kNumber && (number == 0 || number == 1)) continue;
    const std::optional<Truth> truth = to_truth(value);
    if (!truth) return false;
    words.insert(truth->words);
    seen.insert(truth->value);
  }
  if (words.contains(TruthWords::kTF) && words.contains(TruthWords::kYN)) return false;
  return seen.size() == 2 || words == std::set{TruthWords::kTrueFalse};
}

}  // namespace

ColumnType judge_by_cells(const CellCounts& counts) {
  const std::uint64_t numbers = counts.numbers + counts.dates + counts.lookalikes;
  const bool stray = counts.words < numbers && (counts.words == 1 || counts.words * 20 <= numbers);
  return counts.words == 0 || stray ? plain_or_date(counts.numbers, counts.dates, counts.clocks)
                                    : ColumnType::kText;
}

ColumnType judge_by_distinct_values(const std::vector<std::string>& values) {
  if (are_truths(values)) return ColumnType::kNumber;
  std::uint64_t quantities = 0;
  std::uint64_t dates = 0;
  std::uint64_t clocks = 0;
  std::uint64_t words = 0;
  bool whole = true;
  for (const std::string& value : values) {
    float number = 0;
    const CellKind kind = classify(value, number);
    whole = whole && kind != CellKind::kOtherNumber && number == std::floor(number);
    quantities += is_quantity(kind) ? 1 : 0;
    dates += kind == CellKind::kDate ? 1 : 0;
    clocks += kind == CellKind::kDate && kind_of_iso_time(value) == TimeKind::kClock ? 1U : 0U;
    words += kind == CellKind::kWord ? 1 : 0;
  }
  // A few whole numbers and a word may well be categories: floors from G to 12.
  const bool measured =
      (quantities > 10 && words == 1 && !whole) || (quantities > 32 && quantities > 10 * words);
  return measured ? plain_or_date(quantities - dates, dates, clocks) : ColumnType::kText;
}

bool is_identifier(const CellCounts& counts, std::size_t distinct) {
  return distinct >= 30 && 10 * distinct >= 9 * counts.filled();
}

std::optional<ColumnType> type_against_mixing(const ParsedChunk& chunk, std::size_t feature) {
  const auto& [read_as, counts, words] = chunk.columns[feature];
  if (read_as != ColumnType::kNumber) return std::nullopt;
  if (counts.dates > 0 && counts.numbers + counts.words > 0)
    return plain_or_date(counts.numbers, counts.dates, counts.clocks);
  for (std::size_t row = 0; counts.words > 0 && row < chunk.count; ++row) {
    const float value = chunk.values[row * chunk.width + feature];
    if (value != 0 && value != 1 && !std::isnan(value)) return ColumnType::kPlain;
  }
  return std::nullopt;
}

std::vector<ColumnType> column_types(const Schema& schema) {
  const auto type_of = [](const std::vector<std::string>& names) {
    return padding_matters(names) ? ColumnType::kPaddedText : ColumnType::kText;
  };
  std::vector<ColumnType> types(schema.features + 1, ColumnType::kNumber);
  for (std::size_t i = 0; i < schema.info.size(); ++i) {
    if (schema.info[i].categorical) types[i] = type_of(schema.info[i].categories.names);
  }
  for (const auto [feature, kind] : schema.reading.times)
    types[feature] = kind == TimeKind::kDate ? ColumnType::kDate : ColumnType::kClock;
  if (!schema.classes.empty()) types.back() = type_of(schema.classes);
  return types;
}

std::vector<ColumnType> types_for_model(const Schema& schema) {
  std::vector<ColumnType> types = column_types(schema);
  for (std::size_t i = 0; i < schema.info.size(); ++i) {
    if (schema.categorical(i) && schema.info[i].categories.names.empty())
      types[i] = ColumnType::kCode;
  }
  return types;
}

}  // namespace treering
