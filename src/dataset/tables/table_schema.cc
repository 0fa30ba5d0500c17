// How workers that hold tables come to one schema.

#include <algorithm>
#include <set>

#include "base/text.h"
#include "collective/agree.h"
#include "dataset/categories/agreed_categories.h"
#include "dataset/tables/table.h"
#include "dataset/tables/table_columns.h"
#include "dataset/tables/table_reading.h"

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

Words agree_on_column_names(Group& group, const Table& training) {
  Words names = training.schema.names;
  const std::size_t own = training.rows() > 0 ? group.rank() : group.size();
  const std::size_t first = group.allreduce_value(own, min_of<std::size_t>());
  if (first < group.size()) group.broadcast_value(names, first);
  return names;
}

}  // namespace treering
