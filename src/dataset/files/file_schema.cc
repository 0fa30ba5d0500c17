#include "dataset/files/file_schema.h"

#include <algorithm>
#include <set>

#include "base/phrase.h"
#include "base/text.h"
#include "dataset/categories/categories.h"
#include "dataset/categories/unknown_categories.h"
#include "formats/csv/column_types.h"

namespace treering {
namespace {

using Words = std::vector<std::string>;

Words checked_classes(Words names) {
  if (names.size() > kMaxClasses) {
    throw OptionError(phrase("the label has more than {}; check {}",
                             count_of(kMaxClasses, "different value"), Option{"label"}));
  }
  return names;
}

void check_categories(std::size_t count, const Schema& schema, std::size_t feature) {
  if (count <= kMaxBins) return;
  throw OptionError(phrase(
      "the column {} has more than {}, like an identifier; leave it out with {}",
      quote(schema.name_of(feature)), count_of(kMaxBins, "different value"), Option{"ignore"}));
}

// Each column's distinct words over all workers, in byte order. One more than the limit is enough
// to refuse a column, and keeping the first in that order keeps the same ones under any sharding.
std::vector<Words> gather_words(Group& group, const ParsedChunks& chunks, std::size_t columns,
                                ThreadPool& pool) {
  std::vector<std::set<std::string>> distinct(columns);
  const auto add = [&](std::size_t column, const Words& words) {
    std::set<std::string>& kept = distinct[column];
    kept.insert(words.begin(), words.end());
    while (kept.size() > kMaxBins + 1) kept.erase(std::prev(kept.end()));
  };
  const auto as_lists = [&] {
    std::vector<Words> lists;
    lists.reserve(columns);
    for (const auto& words : distinct) lists.emplace_back(words.begin(), words.end());
    return lists;
  };
  pool.run(columns, [&](std::size_t column, std::size_t /*thread*/) {
    for (const auto& chunk : chunks) add(column, chunk.value().columns[column].words);
  });
  for (const auto& theirs : group.allgather_values(as_lists())) {
    for (std::size_t column = 0; column < columns; ++column) add(column, theirs[column]);
  }
  return as_lists();
}

// The words that the model lacks, as a new model would name them. Refuses a column of another type.
Words new_words(const Schema& known, std::size_t feature, const Words& words) {
  const CategoryIndex index(known.info[feature].categories);
  UnknownCategories unknown;
  Words added;
  for (const std::string& word : words) {
    if (!std::isnan(index.code_of(word))) {
      unknown.add_match(feature);
    } else if (const std::string_view name = without_padding(word); !name.empty()) {
      unknown.add(feature, word, index.mismatch(word, CategoryType::kUntyped), std::nullopt);
      added.emplace_back(name);
    }
  }
  unknown.check_types(known, "the training data");
  return added;
}

// No tree will split a column that is empty, so other sets may have times in it.
std::vector<TimeFeature> possible_times(std::span<const CellCounts> counts) {
  std::vector<TimeFeature> features;
  for (std::uint32_t i = 0; i < counts.size(); ++i) {
    if (counts[i].filled() > counts[i].gaps) features.push_back({i, TimeKind::kNone});
  }
  return features;
}

}  // namespace

Findings find_schema(Group& group, const Roles& roles, const std::optional<LabelRule>& label,
                     const ReadChunks& read, ThreadPool& pool) {
  Schema schema{.features = roles.features(), .names = roles.feature_names()};
  ParseRules rules{std::vector(schema.features + 1, ColumnType::kUnknown), label};
  for (const std::uint32_t feature : roles.categorical) rules.types[feature] = ColumnType::kText;
  if (!label || !label->may_be_text || roles.form.labels > 1)
    rules.types.back() = ColumnType::kNumber;
  const std::vector<ColumnType> declared = rules.types;

  std::vector<CellCounts> counts(declared.size());
  for (const auto& chunk : read(rules)) {
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] += chunk.value().columns[i].counts;
  }
  group.allreduce(counts, sum_of<CellCounts>());
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (declared[i] == ColumnType::kUnknown) rules.types[i] = judge_by_cells(counts[i]);
  }
  if (rules.types.back() != ColumnType::kText) rules.types.back() = ColumnType::kNumber;

  std::vector<Words> words = gather_words(group, read(rules), declared.size(), pool);
  for (std::size_t i = 0; i < schema.features; ++i) {
    if (declared[i] == ColumnType::kUnknown && rules.types[i] == ColumnType::kText) {
      rules.types[i] = judge_by_distinct_values(words[i]);
    }
  }

  read(rules);
  schema.classes = checked_classes(std::move(words.back()));
  std::vector<std::uint32_t> identifiers;
  for (std::uint32_t i = 0; i < schema.features; ++i) {
    const bool text = rules.types[i] == ColumnType::kText;
    if (!text) words[i].clear();
    if (const TimeKind time = time_of(rules.types[i]); time != TimeKind::kNone)
      schema.reading.times.push_back({i, time});
    check_categories(words[i].size(), schema, i);
    if (declared[i] == ColumnType::kUnknown && is_identifier(counts[i], words[i].size()))
      identifiers.push_back(i);
    schema.info.push_back({text, sort_categories(std::move(words[i]))});
  }
  schema.reading.possible_times = possible_times(std::span(counts).first(schema.features));
  const bool last_is_empty = counts[schema.features - 1].filled() == 0;
  return {std::move(schema), std::move(identifiers), last_is_empty};
}

Schema extend_schema(Group& group, Schema known, const ParseRules& rules, const ReadChunks& read,
                     ThreadPool& pool) {
  const std::vector<Words> words = gather_words(group, read(rules), rules.types.size(), pool);
  for (std::size_t i = 0; i < known.features; ++i) {
    if (words[i].empty()) continue;
    Categories& categories = known.info[i].categories;
    append_categories(categories, new_words(known, i, words[i]));
    check_categories(std::max(words[i].size(), categories.names.size()), known, i);
  }
  return known;
}

}  // namespace treering
