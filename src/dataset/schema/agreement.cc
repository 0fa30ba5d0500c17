#include "dataset/schema/agreement.h"

#include <algorithm>
#include <map>

#include "collective/agree.h"
#include "dataset/categories/categories.h"
#include "dataset/categories/unknown_categories.h"
#include "formats/markers.h"

namespace treering {
namespace {

using Names = std::vector<std::string>;

void append(Names& names, const Names& more) {
  names.insert(names.end(), more.begin(), more.end());
}

void sort_distinct(Names& names) {
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
}

ColumnKind kind_in(const SeenRows& rows, std::size_t column) {
  return column < rows.columns.size() ? rows.columns[column].kind : ColumnKind::kNumbers;
}

std::string describe_names(const Names& names, std::size_t from) {
  if (names.empty()) return "no column names";
  if (from >= names.size()) return fmt::format("no column {}", from);
  return fmt::format("{} as column {}", quote(names[from]), from);
}

std::string describe_markers(const Markers& markers) {
  if (markers == Markers{}) return "no marker";
  Names all = markers.words;
  for (const float number : markers.numbers) all.push_back(fmt::format("{}", number));
  return quote_list(all);
}

SeenColumn merge_column(std::span<const SeenRows> workers, std::size_t column) {
  SeenColumn merged{.one_list = true};
  std::vector<const SeenColumn*> named;
  for (const SeenRows& worker : workers) {
    merged.kind = std::max(merged.kind, kind_in(worker, column));
    if (column >= worker.columns.size() || !worker.columns[column].has_names()) continue;
    merged.type = std::max(merged.type, named.emplace_back(&worker.columns[column])->type);
  }
  std::optional<Categories> first_list;
  for (const SeenColumn* seen : named) {
    const Categories list = list_categories(seen->declared, merged.type);
    if (!first_list) first_list = list;
    merged.one_list = merged.one_list && seen->one_list && list == first_list;
    append(merged.declared, seen->declared);
    append(merged.used, seen->used);
  }
  sort_distinct(merged.used);
  return merged;
}

// Workers that differ in their times or base margins are refused later, when sets are assembled.
SeenRows merge(std::span<const SeenRows> workers, const SeenRows& widest) {
  SeenRows all{.is_blank = false,
               .from_files = widest.from_files,
               .features = widest.features,
               .reading = {.missing = widest.reading.missing, .base_margins = true}};
  std::map<std::uint32_t, TimeKind> times;
  std::size_t columns = 0;
  for (const SeenRows& worker : workers) {
    if (worker.is_blank) continue;
    columns = std::max(columns, worker.columns.size());
    append(all.classes, worker.classes);
    all.reading.base_margins = all.reading.base_margins && worker.reading.base_margins;
    for (const auto [feature, kind] : worker.reading.times) times.emplace(feature, kind);
  }
  sort_distinct(all.classes);
  for (const auto& [feature, kind] : times) all.reading.times.push_back({feature, kind});
  for (std::size_t i = 0; i < columns; ++i) all.columns.push_back(merge_column(workers, i));
  return all;
}

// `all` has the names and markers of the rank `widest`.
void require_same_columns(const Group& group, const SeenRows& own, const SeenRows& all,
                          std::size_t widest) {
  const auto refuse_difference = [&](const std::string& theirs, const std::string& ours) {
    refuse(
        "workers differ: {} has {}, but {} has {}\n  next: give all workers the same columns, in "
        "the same order",
        group.name(widest), theirs, group.name(group.rank()), ours);
  };
  if (own.names != all.names) {
    const auto at = static_cast<std::size_t>(std::ranges::mismatch(own.names, all.names).in1 -
                                             own.names.begin());
    refuse_difference(describe_names(all.names, at), describe_names(own.names, at));
  }
  if (own.features != all.features && !own.sparse)
    refuse_difference(count_of(all.features, "feature"), count_of(own.features, "feature"));
  if (own.reading.missing == all.reading.missing) return;
  refuse(
      "workers differ: for a missing value, {} has {}, but {} has {}\n  next: give all workers the "
      "same `missing`",
      group.name(widest), describe_markers(all.reading.missing), group.name(group.rank()),
      describe_markers(own.reading.missing));
}

// Refuses a column of another type, which would otherwise only add categories to the model's.
void require_models_type(const SeenColumn& seen, const Schema& model, std::size_t feature) {
  const CategoryIndex index(model.info[feature].categories);
  UnknownCategories unknown;
  for (const Names* names : {&seen.declared, &seen.used}) {
    for (const std::string& name : *names) {
      if (!std::isnan(index.code_of(name, seen.type))) {
        unknown.add_match(feature);
      } else if (!seen.used.empty()) {
        unknown.add(feature, name, index.mismatch(name, seen.type), std::nullopt);
      }
    }
  }
  unknown.check_types(model, "the training data");
}

// A model without names was trained on the codes of some frame, and takes these codes as they are.
Categories name_codes(SeenColumn seen, const std::string& column) {
  if (seen.used.empty()) return {};
  if (seen.one_list) return list_categories(std::move(seen.declared), seen.type);
  refuse(
      "the model has no names for the categories in {}, so their order counts, and workers or "
      "batches differ in it or declare none\n  next: give all of them the list of categories that "
      "the model was trained on",
      column);
}

// If the declared categories are too many for a model, it keeps only those that occur.
Categories extend(const Categories& known, SeenColumn seen) {
  Categories categories = known;
  append(seen.declared, seen.used);
  append_categories(categories, seen.declared, seen.type, seen.one_list);
  if (categories.names.size() <= kMaxBins) return categories;
  categories = known;
  append_categories(categories, seen.used, seen.type);
  return categories;
}

void add_categories(Schema& schema, SeenRows& rows, const Schema* known) {
  for (std::size_t i = 0; i < rows.columns.size(); ++i) {
    SeenColumn& seen = rows.columns[i];
    if (!schema.categorical(i) || !seen.has_names()) continue;
    // Such a list may have been cut short. Typed values have several spellings, and so count later.
    const bool too_many = seen.type != CategoryType::kValues && seen.used.size() > kMaxBins;
    Categories& categories = schema.info[i].categories;
    if (known != nullptr && categories.names.empty()) {
      categories = name_codes(std::move(seen), column_name(schema, i));
    } else {
      if (known != nullptr) require_models_type(seen, *known, i);
      categories = extend(categories, std::move(seen));
    }
    if (!too_many && categories.names.size() <= kMaxBins) continue;
    throw OptionError(phrase("{} has more than {}, like an identifier; leave it out{}",
                             column_name(schema, i), count_of(kMaxBins, "different value"),
                             rows.from_files ? phrase(" with {}", Option{"ignore"}) : Phrase()));
  }
}

}  // namespace

SeenRows merge_workers(Group& group, const SeenRows& own, const Schema* known,
                       const std::function<bool(std::size_t column)>& has_values) {
  const std::vector<SeenRows> workers = group.allgather_values(own);
  const auto widest = std::ranges::max_element(workers, {}, [](const SeenRows& worker) {
    return worker.is_blank ? 0 : worker.features + 1;
  });
  if (widest->is_blank) refuse("the training data has no rows");
  if (widest->features == 0) refuse("the training data has no features");
  const auto widest_rank = static_cast<std::size_t>(widest - workers.begin());
  SeenRows all = merge(workers, *widest);
  all.names = own.names;
  group.broadcast_value(all.names, widest_rank);

  check_together(group, [&] {
    if (own.is_blank) return;
    require_same_columns(group, own, all, widest_rank);
    for (std::size_t i = 0; i < all.columns.size(); ++i) {
      const ColumnKind kind = all.columns[i].kind;
      if (kind_in(own, i) == kind || !has_values(i)) continue;
      const auto other = std::ranges::find(
          workers, kind, [&](const SeenRows& worker) { return kind_in(worker, i); });
      const Schema named{.names = known && !known->names.empty() ? known->names : all.names};
      refuse(
          "workers differ: in {}, {} has {}, but {} has {}\n  next: give it one type on all "
          "workers",
          column_name(named, i), group.name(static_cast<std::size_t>(other - workers.begin())),
          describe(kind), group.name(group.rank()), describe(kind_in(own, i)));
    }
  });
  return all;
}

Schema make_schema(SeenRows rows, const Schema* known) {
  Schema schema = known != nullptr ? *known : Schema{.features = rows.features};
  if (rows.features > schema.features) {
    refuse("the training data has {}, but the model has {}; give it the same columns",
           count_of(rows.features, "feature"), schema.features);
  }
  if (schema.names.empty() && rows.features == schema.features)
    schema.names = std::move(rows.names);
  if (known == nullptr) {
    schema.reading.times = std::move(rows.reading.times);
    schema.info.resize(rows.columns.empty() ? 0 : schema.features);
    for (std::size_t i = 0; i < schema.info.size(); ++i)
      schema.info[i].categorical = kind_in(rows, i) != ColumnKind::kNumbers;
  }
  add_markers(schema.reading.missing, rows.reading.missing);
  schema.reading.base_margins = schema.reading.base_margins || rows.reading.base_margins;
  if (schema.classes.empty()) schema.classes = std::move(rows.classes);
  if (schema.classes.size() > kMaxClasses) {
    throw OptionError(phrase("the label has more than {}{}",
                             count_of(kMaxClasses, "different value"),
                             rows.from_files ? phrase("; check {}", Option{"label"}) : Phrase()));
  }
  add_categories(schema, rows, known);
  return schema;
}

}  // namespace treering
