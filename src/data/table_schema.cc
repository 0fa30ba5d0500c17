// How workers that hold tables come to one schema.

#include <algorithm>
#include <atomic>
#include <set>

#include "base/text.h"
#include "collective/agree.h"
#include "data/categories.h"
#include "data/table.h"
#include "data/table_columns.h"
#include "data/table_reading.h"
#include "data/value_scan.h"

namespace treering {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kSameColumns = "give all workers the same columns, in the same order";

struct Outline {
  bool empty = true;
  bool has_categories = false;
  std::uint32_t features = 0;
  Words classes;

  auto fields() { return std::tie(empty, has_categories, features, classes); }
};

std::string describe_names(const Schema& schema, std::size_t from) {
  if (schema.names.empty()) return "no column names";
  if (from >= schema.names.size()) return fmt::format("no column {}", from);
  return fmt::format("{} as column {}", quote(schema.names[from]), from);
}

// The widest worker's width and names. Only sparse rows without names may be narrower.
Schema agree_on_columns(Group& group, const Table& table, std::span<const Outline> all) {
  const auto widest = std::ranges::max_element(
      all, {}, [](const Outline& of) { return of.empty ? 0 : of.features + 1; });
  if (widest->empty) refuse("the training data has no rows");
  if (widest->features == 0) refuse("the training data has no features");
  const auto source = static_cast<std::size_t>(widest - all.begin());
  const Schema& own = table.schema;
  Schema agreed{.features = own.features, .names = own.names};
  group.broadcast_value(agreed, source);
  check_together(group, [&] {
    if (table.rows() == 0) return;
    const auto refuse_difference = [&](const std::string& theirs, const std::string& ours) {
      refuse("workers differ: {} has {}, but {} has {}\n  next: {}", group.name(source), theirs,
             group.name(group.rank()), ours, kSameColumns);
    };
    if (own.names != agreed.names) {
      const auto at = static_cast<std::size_t>(std::ranges::mismatch(own.names, agreed.names).in1 -
                                               own.names.begin());
      refuse_difference(describe_names(agreed, at), describe_names(own, at));
    }
    if (own.features != agreed.features && !table.sparse()) {
      refuse_difference(count_of(agreed.features, "feature"), count_of(own.features, "feature"));
    }
  });
  return agreed;
}

// A column with no values on a worker has whatever type its library guessed, and fits any.
std::vector<ColumnKind> agree_on_kinds(Group& group, const Table& table, const Schema& columns) {
  // Each is a kind, and then a rank that has it.
  std::vector<std::uint64_t> votes(columns.features);
  for (std::size_t i = 0; table.rows() > 0 && i < votes.size(); ++i) {
    votes[i] = static_cast<std::uint64_t>(kind_of(table.schema, i)) << 32 | group.rank();
  }
  group.allreduce(votes, max_of<std::uint64_t>());
  std::vector<ColumnKind> kinds(votes.size());
  std::ranges::transform(votes, kinds.begin(),
                         [](std::uint64_t vote) { return static_cast<ColumnKind>(vote >> 32); });
  check_together(group, [&] {
    for (std::size_t i = 0; i < kinds.size(); ++i) {
      const ColumnKind ours = kind_of(table.schema, i);
      if (ours == kinds[i] || !has_values(table, i)) continue;
      refuse(
          "workers differ: in {}, {} has {}, but {} has {}\n  next: give it one type on all "
          "workers",
          column_name(columns, i), group.name(votes[i] & UINT32_MAX), describe(kinds[i]),
          group.name(group.rank()), describe(ours));
    }
  });
  return kinds;
}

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

// For each feature in `schema.info`, the names that occur in this worker's rows.
std::vector<Words> own_words(const Table& table, const Schema& schema, const Schema* known,
                             const ColumnOrder& order, ThreadPool& pool) {
  const Schema& own = table.schema;
  std::vector<Words> words(schema.info.size());
  if (table.rows() == 0) return words;
  std::vector<std::size_t> limits(words.size());
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::size_t source = order[i];
    if (source >= limits.size()) limits.resize(source + 1);
    if (!schema.categorical(i)) continue;
    if (kind_of(own, source) == ColumnKind::kNames) {
      limits[source] = own.info[source].categories.names.size();
    } else if (known != nullptr && kind_of(*known, i) == ColumnKind::kNames) {
      if (declared_numeric(own, source) && has_values(table, source)) {
        refuse("{} has numbers, but in the model it has categories; make it categorical",
               column_name(own, source));
      }
      limits[source] = known->info[i].categories.names.size();
    }
  }
  const auto seen = find_codes(table, limits, pool);
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::size_t source = order[i];
    if (kind_of(own, source) != ColumnKind::kNames) continue;
    // One more than the limit is enough to refuse the column.
    for (std::size_t code = 0; code < limits[source] && words[i].size() <= kMaxBins; ++code) {
      if (seen[source][code]) words[i].push_back(own.info[source].categories.names[code]);
    }
  }
  return words;
}

// A model without names was trained on the codes of some frame. The best guess is that this one
// numbers its categories alike, which is how the model's own trainer would take it.
Categories adopt_categories(Group& group, const Table& table, std::size_t source) {
  std::optional<Words> ours;
  if (table.rows() > 0 && kind_of(table.schema, source) == ColumnKind::kNames) {
    ours = table.schema.info[source].categories.names;
  }
  std::optional<Words> agreed = ours;
  group.broadcast_value(
      agreed, group.allreduce_value(ours ? group.rank() : group.size(), min_of<std::size_t>()));
  check_together(group, [&] {
    if (!ours || ours == agreed) return;
    refuse(
        "the model has no names for the categories in {}, so their order counts, and workers "
        "differ in it\n  next: give all workers the categories that the model was trained on",
        column_name(table.schema, source));
  });
  Categories adopted{std::move(agreed.value())};
  const Categories sorted = sort_categories(adopted.names);
  adopted.integers = sorted.integers && std::set(sorted.names.begin(), sorted.names.end()) ==
                                            std::set(adopted.names.begin(), adopted.names.end());
  return adopted;
}

void agree_on_categories(Group& group, const Table& table, Schema& schema, const Schema* known,
                         const ColumnOrder& order, ThreadPool& pool) {
  std::vector<Words> words;
  check_together(group, [&] { words = own_words(table, schema, known, order, pool); });
  const std::vector<std::vector<Words>> all = group.allgather_values(words);
  std::vector<std::uint8_t> text(words.size());
  for (const std::uint32_t column : table.text_columns) {
    if (known == nullptr && column < words.size() && !words[column].empty()) text[column] = 1;
  }
  group.allreduce(text, max_of<std::uint8_t>());
  for (std::size_t i = 0; i < words.size(); ++i) {
    Words seen;
    for (const auto& of_rank : all) seen.insert(seen.end(), of_rank[i].begin(), of_rank[i].end());
    if (seen.empty()) continue;
    Categories& categories = schema.info[i].categories;
    if (known != nullptr && categories.names.empty()) {
      categories = adopt_categories(group, table, order[i]);
    } else if (text[i] != 0) {
      const std::set distinct(seen.begin(), seen.end());
      categories.names.assign(distinct.begin(), distinct.end());
    } else {
      append_categories(categories, std::move(seen));
    }
    if (categories.names.size() > kMaxBins) {
      refuse("{} has more than {}, like an identifier; leave it out", column_name(schema, i),
             count_of(kMaxBins, "different value"));
    }
  }
}

Words all_classes(std::span<const Outline> all) {
  std::set<std::string> classes;
  for (const Outline& of : all) classes.insert(of.classes.begin(), of.classes.end());
  if (classes.size() > kMaxClasses)
    refuse("the label has more than {} different values", kMaxClasses);
  return {classes.begin(), classes.end()};
}

}  // namespace

Schema agree_on_schema(Group& group, const Table& training, const Schema* known, ThreadPool& pool) {
  const Schema& own = training.schema;
  const bool empty = training.rows() == 0;
  const std::vector<Outline> all = group.allgather_values(
      empty ? Outline{} : Outline{false, own.has_categories(), own.features, own.classes});
  Schema schema = agree_on_columns(group, training, all);
  if (std::ranges::any_of(all, &Outline::has_categories)) {
    schema.info.reserve(schema.features);
    for (const ColumnKind kind : agree_on_kinds(group, training, schema)) {
      schema.info.push_back({kind != ColumnKind::kNumbers});
    }
  }

  ColumnOrder order;
  if (known != nullptr) {
    check_together(group, [&] {
      if (!empty) order = match_columns(training, *known, "the model");
    });
    if (schema.features > known->features) {
      refuse("the training data has {}, but the model has {}; give it the same columns",
             count_of(schema.features, "feature"), known->features);
    }
    Schema continued = *known;
    if (continued.names.empty() && schema.features == known->features)
      continued.names = schema.names;
    schema = std::move(continued);
  }
  schema.reading = agree_on_reading(group, training, known);
  if (schema.classes.empty()) schema.classes = all_classes(all);
  if (schema.has_categories()) agree_on_categories(group, training, schema, known, order, pool);
  return schema;
}

}  // namespace treering
