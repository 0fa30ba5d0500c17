#include "dataset/files/file_schema.h"

#include <algorithm>
#include <array>
#include <set>

#include "collective/agree.h"
#include "formats/csv/column_types.h"
#include "formats/markers.h"

namespace treering {
namespace {

using Words = std::vector<std::string>;

// Only the first words in byte order are kept, so that any sharding keeps the same ones.
Words distinct_words(const ParsedChunks& chunks, std::size_t column) {
  std::set<std::string> kept;
  for (const ParsedChunk& chunk : chunks) {
    const Words& words = chunk.columns[column].words;
    kept.insert(words.begin(), words.end());
    while (kept.size() > kMaxBins + 1) kept.erase(std::prev(kept.end()));
  }
  return {kept.begin(), kept.end()};
}

// Adds what the types of a feature's arrays say about its categories.
void add_types(SeenColumn& seen, const ParsedChunks& chunks, std::uint32_t feature) {
  seen.type = CategoryType::kValues;
  std::set<Words> lists;
  bool all_declare = true;
  for (const ParsedChunk& chunk : chunks) {
    const auto found = chunk.typed.find(feature);
    if (found == chunk.typed.end()) continue;
    const auto& [type, declared] = found->second;
    const bool has_words = !chunk.columns[feature].words.empty();
    if (has_words || !declared.empty()) seen.type = std::max(seen.type, type);
    all_declare = all_declare && (!declared.empty() || !has_words);
    lists.insert(declared.begin(), declared.end());
  }
  seen.one_list = all_declare && lists.size() == 1;
  for (const Words& list : lists)
    seen.declared.insert(seen.declared.end(), list.begin(), list.end());
}

// Cells keep their padding to match a model's padded categories. New categories never have any.
void trim_new_words(Words& words, const Categories& known) {
  const CategoryIndex index(known);
  Words trimmed;
  for (const std::string& word : words) {
    const std::string_view name = without_padding(word);
    if (!std::isnan(index.code_of(word))) {
      trimmed.push_back(word);
    } else if (!name.empty()) {
      trimmed.emplace_back(name);
    }
  }
  words = std::move(trimmed);
}

// No tree will split a column that is empty, so other sets may have times in it.
std::vector<TimeFeature> possible_times(std::span<const CellCounts> counts) {
  std::vector<TimeFeature> features;
  for (std::uint32_t i = 0; i < counts.size(); ++i) {
    if (counts[i].filled() > counts[i].gaps) features.push_back({i, TimeKind::kNone});
  }
  return features;
}

class SchemaFinder {
 public:
  SchemaFinder(Group& group, ShardReader& reader, const LoadRequest& request, ThreadPool& pool)
      : group_(group), reader_(reader), request_(request), pool_(pool) {}

  FileSchema find() {
    reader_.forget_rows();  // an interrupted attempt may have parsed them with other roles
    dialect_ = agree_on_dialect();
    // With no dialect there are no rows, and nothing for the options to name.
    roles_ = dialect_.path.empty()
                 ? Roles{.libsvm = true}
                 : roles_for_training(dialect_, request_.options, request_.label, request_.known);
    if (roles_.libsvm && request_.label.binary) agree_on_signs();
    if (known() != nullptr && known()->reading.base_margins && roles_.form.margins == 0) {
      throw OptionError(phrase(
          "the model was trained with base margins, so these rows need them too\n  next: name "
          "their columns with {}",
          Option{"base-margin"}));
    }
    if (roles_.libsvm) return {roles_, libsvm_schema()};
    FileSchema found = known() != nullptr ? FileSchema{roles_, extended_schema()} : new_schema();
    found.is_typed = is_typed();
    return found;
  }

 private:
  const Schema* known() const { return request_.known ? &*request_.known : nullptr; }

  bool is_typed() const { return dialect_.container.has_value(); }

  Dialect agree_on_dialect() const {
    std::optional<Dialect> dialect = reader_.files(0).dialect;
    const std::size_t first =
        group_.allreduce_value(dialect ? group_.rank() : group_.size(), min_of<std::size_t>());
    if (first == group_.size() && request_.may_be_empty) return {};
    if (first == group_.size()) refuse("{} has no rows", request_.sets[0].path);
    group_.broadcast_value(dialect, first);
    return dialect.value();
  }

  void parse(std::size_t set, const ParseRules& rules) {
    check_together(group_, [&] { reader_.parse(set, roles_, rules); });
  }

  void parse_all() {
    check_together(group_, [&] { reader_.parse_all(roles_, request_.known.value_or(Schema{})); });
  }

  // The label -1 is a class only in a set whose other labels are all 1. Elsewhere it is refused.
  void agree_on_signs() {
    roles_.form.signed_labels = true;
    parse_all();
    for (std::size_t set = 0; set < request_.sets.size(); ++set) {
      std::array<std::uint64_t, 2> counts{};
      auto& [minus_ones, not_ones] = counts;
      for (const ParsedChunk& chunk : reader_.chunks(set)) {
        const std::vector<float>& labels = chunk.labels;
        minus_ones += chunk.minus_ones;
        not_ones += labels.size() - static_cast<std::size_t>(std::ranges::count(labels, 1.0F));
      }
      group_.allreduce(counts, sum_of<std::uint64_t>());
      if (minus_ones == 0 || not_ones == minus_ones) continue;
      roles_.form.signed_labels = false;
      reader_.forget_rows();
      parse(set, {.label = request_.label});  // which refuses the label, and names its line
    }
  }

  Reading reading() const {
    return {.missing = markers_of(request_.options, dialect_.spelling),
            .base_margins = roles_.form.margins > 0};
  }

  SeenRows merge(SeenRows own) const {
    own.is_blank = false;
    own.from_files = true;
    own.reading = reading();
    return merge_workers(group_, own, known(), [](std::size_t /*column*/) { return false; });
  }

  // Parses the training set, and returns the words that all workers have in each column.
  SeenRows merge_words(const ParseRules& rules) {
    parse(0, rules);
    const auto features = static_cast<std::uint32_t>(rules.types.size() - 1);
    SeenRows own{.features = features,
                 .columns = std::vector(features, SeenColumn{.type = CategoryType::kUntyped}),
                 .classes = distinct_words(reader_.chunks(0), features)};
    pool_.run(features, [&](std::size_t i, std::size_t /*thread*/) {
      own.columns[i].used = distinct_words(reader_.chunks(0), i);
      if (is_typed()) add_types(own.columns[i], reader_.chunks(0), static_cast<std::uint32_t>(i));
    });
    SeenRows all = merge(std::move(own));
    all.names = roles_.feature_names();
    for (SeenColumn& column : all.columns)
      column.used.resize(std::min<std::size_t>(column.used.size(), kMaxBins + 1));
    return all;
  }

  Schema libsvm_schema() {
    parse_all();
    std::size_t width = 1;
    for (const ParsedChunk& chunk : reader_.chunks(0)) width = std::max(width, chunk.width);
    SeenRows all = merge({.sparse = true, .features = static_cast<std::uint32_t>(width)});
    if (known() != nullptr && all.features > known()->features) {
      refuse("{} has the index {}, but the model has only {}; give it the features that it knows",
             request_.sets[0].path, all.features - 1, count_of(known()->features, "feature"));
    }
    return make_schema(std::move(all), known());
  }

  Schema extended_schema() {
    Schema model = *known();
    add_markers(model.reading.missing, reading().missing);
    SeenRows all = merge_words(reader_.rules_for(roles_, model));
    for (std::size_t i = 0; !is_typed() && i < model.info.size(); ++i)
      trim_new_words(all.columns[i].used, model.info[i].categories);
    return make_schema(std::move(all), known());
  }

  // The rules with the types that the options state. The others are kUnknown.
  ParseRules declared_rules() const {
    ParseRules rules = reader_.open_rules(roles_);
    rules.types.assign(roles_.features() + 1, ColumnType::kUnknown);
    for (const std::uint32_t feature : roles_.categorical) rules.types[feature] = ColumnType::kText;
    if (!rules.label || !rules.label->may_be_text || roles_.form.labels > 1)
      rules.types.back() = ColumnType::kNumber;
    return rules;
  }

  std::vector<CellCounts> count_cells() {
    parse(0, declared_rules());
    std::vector<CellCounts> counts(roles_.features() + 1);
    for (const ParsedChunk& chunk : reader_.chunks(0)) {
      for (std::size_t i = 0; i < counts.size(); ++i) counts[i] += chunk.columns[i].counts;
    }
    group_.allreduce(counts, sum_of<CellCounts>());
    return counts;
  }

  // `column` is a feature, or the label after them. One in which all values are null fits any type.
  void require_one_type(const CellCounts& counts, std::size_t column) const {
    const std::array<std::uint64_t, 4> of_kind = {counts.numbers, counts.dates - counts.clocks,
                                                  counts.clocks, counts.words};
    static constexpr std::array<std::string_view, 4> kKinds = {
        "numbers", "dates", "times of day or durations", "text or categories"};
    std::vector<std::string_view> found;
    for (std::size_t i = 0; i < of_kind.size(); ++i) {
      if (of_kind[i] > 0) found.push_back(kKinds[i]);
    }
    if (found.size() < 2) return;
    const Words names = roles_.feature_names();
    refuse("{} has {} in some files of {}, and {} in others\n  next: give it one type in all files",
           column < names.size() ? "the column " + quote(names[column]) : "the label", found[0],
           request_.sets[0].path, found[1]);
  }

  FileSchema new_schema() {
    std::vector<CellCounts> counts = count_cells();
    // A last column that is always empty comes from a separator at the end of each line.
    if (counts[roles_.features() - 1].filled() == 0 && roles_.may_end_with_separator(dialect_)) {
      roles_.targets.pop_back();
      reader_.forget_rows();
      counts = count_cells();
    }
    ParseRules rules = declared_rules();
    const std::vector<ColumnType> declared = rules.types;
    for (std::size_t i = 0; i < counts.size(); ++i) {
      if (is_typed()) require_one_type(counts[i], i);
      if (declared[i] == ColumnType::kUnknown) rules.types[i] = judge_by_cells(counts[i]);
    }
    if (rules.types.back() != ColumnType::kText) rules.types.back() = ColumnType::kNumber;

    SeenRows all = merge_words(rules);
    FileSchema found{roles_};
    for (std::uint32_t i = 0; i < all.features; ++i) {
      SeenColumn& column = all.columns[i];
      ColumnType& type = rules.types[i];
      if (declared[i] == ColumnType::kUnknown && type == ColumnType::kText) {
        if (!is_typed()) type = judge_by_distinct_values(column.used);
        if (type == ColumnType::kText && is_identifier(counts[i], column.used.size()))
          found.identifiers.push_back(i);
      }
      if (type == ColumnType::kText) column.kind = ColumnKind::kNames;
      if (time_of(type) != TimeKind::kNone) all.reading.times.push_back({i, time_of(type)});
    }
    parse(0, rules);  // which refuses a stray word in a column of numbers
    if (is_typed()) found.columns = all.columns;
    for (SeenColumn& column : found.columns) column.used.clear();
    found.schema = make_schema(std::move(all), nullptr);
    found.schema.reading.possible_times =
        possible_times(std::span(counts).first(counts.size() - 1));
    return found;
  }

  Group& group_;
  ShardReader& reader_;
  const LoadRequest& request_;
  ThreadPool& pool_;
  Dialect dialect_;
  Roles roles_;
};

}  // namespace

FileSchema agree_on_file_schema(Group& group, ShardReader& reader, const LoadRequest& request,
                                ThreadPool& pool) {
  return SchemaFinder(group, reader, request, pool).find();
}

}  // namespace treering
