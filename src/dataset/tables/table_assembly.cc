// Checks each worker's tables, and turns them into the sets that the trainer takes.

#include <algorithm>
#include <cmath>
#include <iterator>
#include <optional>

#include "base/text.h"
#include "base/value_passes.h"
#include "collective/agree.h"
#include "dataset/device_rows.h"
#include "dataset/tables/table.h"
#include "dataset/tables/table_cache.h"
#include "dataset/tables/table_columns.h"
#include "formats/cells/category_index.h"

namespace treering {
namespace {

// What the other workers need to know of one shard of a set. It is all 0 if the shard has no rows.
struct ShardShape {
  std::uint64_t rows = 0;
  std::uint64_t targets = 0;  // 0 without labels
  std::uint64_t margins = 0;  // for each row
  bool has_queries = false;
  std::vector<std::string> outer_queries;
  std::vector<Stretch> places;

  auto fields() { return std::tie(rows, targets, margins, has_queries, outer_queries, places); }
};

void require_size(std::string_view what, std::size_t size, std::size_t rows, std::size_t each = 1) {
  if (size == rows * each) return;
  refuse("{} has {} for {}", what, count_of(size, "value"), count_of(rows, "row"));
}

void check_labels(std::span<const float> labels, std::size_t rows, const LabelRule& rule,
                  std::string_view what) {
  const auto wrong =
      std::ranges::find_if(labels, [&](float label) { return !rule.accepts(label); });
  if (wrong == labels.end()) return;
  refuse("the {} of row {} is {}, but it must be {}", what,
         static_cast<std::size_t>(wrong - labels.begin()) % rows, *wrong, rule.description);
}

void drop_signs_of_zeros(std::vector<float>& values) {
  for (float& value : values) value += 0.0F;
}

// Returns the values with -0 made 0. `refuse_wrong` finds the value that breaks the rule. It reads
// the values on the host, and so runs only if their summary shows that one is wrong.
template <class Refuse>
SharedValues checked_values(SharedValues values, const LabelRule& rule, ThreadPool& pool,
                            Refuse refuse_wrong) {
  const ValueSummary summary = summarise(values, pool);
  if (summary.has(ValueSummary::kNan) || !summary.within(rule.lowest, rule.highest) ||
      (rule.whole && summary.has(ValueSummary::kFraction))) {
    refuse_wrong(values);
  }
  if (summary.has(ValueSummary::kNegativeZero)) drop_signs_of_zeros(values.edit());
  return values;
}

SharedValues checked_columns(SharedValues values, std::size_t rows, const LabelRule& rule,
                             std::string_view what, ThreadPool& pool) {
  return checked_values(std::move(values), rule, pool,
                        [&](std::span<const float> all) { check_labels(all, rows, rule, what); });
}

std::vector<float> interval_labels(const Table& table, const LabelRule& rule) {
  const std::size_t rows = table.rows();
  require_size("label_lower_bound", table.lower_bounds.size(), rows);
  require_size("label_upper_bound", table.upper_bounds.size(), rows);
  check_labels(table.lower_bounds, rows, rule, "lower bound");
  for (std::size_t row = 0; row < rows; ++row) {
    if (table.upper_bounds[row] >= table.lower_bounds[row]) continue;
    refuse("the upper bound of row {} is {}, but it must be at least the lower bound, {}", row,
           table.upper_bounds[row], table.lower_bounds[row]);
  }
  std::vector<float> labels = table.lower_bounds;
  labels.insert(labels.end(), table.upper_bounds.begin(), table.upper_bounds.end());
  drop_signs_of_zeros(labels);
  return labels;
}

// Gives text labels the numbers that they have in `classes`.
void renumber_classes(std::vector<float>& labels, const std::vector<std::string>& own,
                      const std::vector<std::string>& classes) {
  const CodeMap map{.codes = CategoryIndex(classes).codes_of(own)};
  for (float& label : labels) {
    if (std::isnan(label) || label < 0 || label >= static_cast<float>(own.size())) continue;
    if (std::isnan(map(label))) {
      refuse("the label {} does not occur in the training data",
             quote(own[static_cast<std::size_t>(label)]));
    }
    label = map(label);
  }
}

SharedValues checked_labels(const Table& table, const Schema& schema, const LabelRule& rule,
                            ThreadPool& pool) {
  if (rule.interval && !(table.lower_bounds.empty() && table.upper_bounds.empty())) {
    return interval_labels(table, rule);
  }
  SharedValues labels = table.labels;
  if (labels.empty()) {
    if (rule.optional) return labels;
    refuse("there are no labels; set {}",
           rule.interval ? "label_lower_bound and label_upper_bound" : "label");
  }
  require_size("label", labels.size(), table.rows(), table.targets);
  if (table.targets > 1 && (rule.interval || !rule.several)) {
    refuse("label has {} columns, but this objective takes one", table.targets);
  }
  if (const auto& own = table.schema.classes; !own.empty()) {
    if (!rule.may_be_text) {
      refuse("the labels are text, such as {}, but each must be {}", quote(own[0]),
             rule.description);
    }
    if (table.from_text_file && padding_matters(schema.classes)) {
      refuse(
          "the model has classes that differ only in the spaces around them, which a DMatrix of a "
          "text file leaves out\n  next: read the file with pandas or Polars");
    }
    renumber_classes(labels.edit(), own, schema.classes);
  }
  if (rule.interval) std::ranges::copy(table.labels, std::back_inserter(labels.edit()));
  return checked_columns(std::move(labels), table.rows(), rule, "label", pool);
}

std::vector<std::uint32_t> checked_queries(const Table& table) {
  std::vector<std::uint32_t> starts = table.query_starts;
  if (starts.empty()) return starts;
  if (starts.front() != 0 || starts.back() != table.rows() || !std::ranges::is_sorted(starts)) {
    refuse("the groups have {}, but the data has {}",
           count_of(starts.back() - starts.front(), "row"), table.rows());
  }
  starts.erase(std::ranges::unique(starts).begin(), starts.end());
  return starts;
}

SharedValues checked_weights(const Table& table, const LabelRule& rule, ThreadPool& pool) {
  const std::vector<std::uint32_t>& starts = table.query_starts;
  if (table.weights.empty()) return {};
  const LabelRule allowed{.lowest = 0};
  SharedValues weights =
      checked_values(table.weights, allowed, pool, [&](std::span<const float> all) {
        const auto wrong =
            std::ranges::find_if(all, [&](float one) { return !allowed.accepts(one); });
        refuse("weight {} is {}, but it must be a finite number of at least 0", wrong - all.begin(),
               *wrong);
      });
  if (weights.size() + 1 == starts.size()) {
    std::vector<float> by_row;
    by_row.reserve(table.rows());
    for (std::size_t i = 0; i < weights.size(); ++i) by_row.resize(starts[i + 1], weights[i]);
    return by_row;
  }
  if (!starts.empty() && weights.size() != table.rows()) {
    refuse("weight has {} for {}", count_of(weights.size(), "value"),
           count_of(starts.size() - 1, "query group"));
  }
  require_size("weight", weights.size(), table.rows());
  for (std::size_t i = 0; rule.queries && i + 1 < starts.size(); ++i) {
    const auto query = std::span(weights).subspan(starts[i], starts[i + 1] - starts[i]);
    if (std::ranges::adjacent_find(query, std::not_equal_to{}) == query.end()) continue;
    refuse("the rows of query {} differ in weight; give one weight for each query", i);
  }
  return weights;
}

// The inner loop does not stop at the first infinity, so that it vectorises.
bool has_infinity(const Dataset& data, Range rows) {
  std::uint32_t found = 0;
  data.for_each_run(rows, [&](const Rows& run, std::size_t /*first*/, std::uint64_t /*global*/) {
    const std::size_t begin = run.sparse() ? run.offsets[0] : 0;
    const std::size_t end = run.sparse() ? run.offsets[run.count] : run.count * run.width;
    std::uint32_t own = 0;
    for (std::size_t i = begin; i < end; ++i) {
      own |= std::abs(run.values[i]) > std::numeric_limits<float>::max() ? 1U : 0U;
    }
    found |= own;
  });
  return found != 0;
}

// For each feature, the number of codes that it may have, or 0 if it holds numbers.
std::vector<std::size_t> code_limits(const Schema& schema) {
  std::vector<std::size_t> limits(schema.has_categories() ? schema.info.size() : 0);
  for (std::size_t i = 0; i < limits.size(); ++i) {
    const std::size_t names = schema.info[i].categories.names.size();
    if (schema.categorical(i)) limits[i] = names > 0 ? names : kMaxBins;
  }
  return limits;
}

bool passes_on_device(const Piece& piece, std::span<const std::size_t> limits) {
  const auto summaries = piece.on_device()->summarise({0, piece.rows.width});
  for (std::size_t i = 0; i < summaries.size(); ++i) {
    const std::size_t limit = i < limits.size() ? limits[i] : 0;
    if (!(limit > 0 ? summaries[i].all_codes(limit) : summaries[i].finite())) return false;
  }
  return true;
}

// Only the training set is binned, so only its codes must lie in a range.
void check_values(const Dataset& data, const Schema& schema, bool binned, ThreadPool& pool) {
  const std::vector<std::size_t> limits = binned ? code_limits(schema) : std::vector<std::size_t>();
  const auto check = [&](std::size_t row, std::size_t feature, float value) {
    if (std::isinf(value)) {
      refuse(
          "row {} has a value in {} that is infinite, or too large for float32; make it NaN if it "
          "is missing",
          row, column_name(schema, feature));
    }
    if (feature >= limits.size() || limits[feature] == 0) return;
    if (is_code(value, limits[feature])) return;
    refuse("row {} has {} in {}, but a category's code is a whole number from 0 to {}", row, value,
           column_name(schema, feature), limits[feature] - 1);
  };
  const auto on_device = [&](const Piece& piece) { return passes_on_device(piece, limits); };
  scan_values(data, pool, on_device, [&](Range rows) {
    if (limits.empty() && !has_infinity(data, rows)) return;
    data.for_each_value(rows, {0, schema.features}, check);
  });
}

// An entry of a TableCache: the schemas under which the values last passed `check_values`.
struct PassedCheck {
  std::mutex mutex;
  std::optional<std::pair<Schema, Schema>> schemas;
  bool binned = false;
};

void check_values_once(const Table& table, const Dataset& data, const Schema& schema, bool binned,
                       ThreadPool& pool) {
  if (!table.cache) return check_values(data, schema, binned, pool);
  auto& passed = table.cache->entry<PassedCheck>();
  std::pair schemas(table.schema, schema);
  {
    const std::scoped_lock lock(passed.mutex);
    if (passed.schemas == schemas && (passed.binned || !binned)) return;
  }
  check_values(data, schema, binned, pool);
  const std::scoped_lock lock(passed.mutex);
  passed.schemas = std::move(schemas);
  passed.binned = binned;
}

ShardShape shape_of(const Dataset& data, const Table& table) {
  const std::size_t rows = data.rows();
  if (rows == 0) return {};
  return {rows,
          data.labels.size() / rows,
          data.base_margins.size() / rows,
          !data.query_starts.empty(),
          table.outer_queries,
          table.places};
}

// Compares two shards with rows, which have only empty shards between them.
void require_fit(const std::string& set, const ShardShape& a, const std::string& a_name,
                 const ShardShape& b, const std::string& b_name) {
  const auto require = [&](bool same, const auto& text) {
    if (same) return;
    refuse("workers differ: in the set {}, {} has {}, but {} has {}\n  next: make them alike",
           quote(set), a_name, text(a), b_name, text(b));
  };
  require(a.targets == b.targets,
          [](const ShardShape& of) { return count_of(of.targets, "label column"); });
  require(a.margins == b.margins,
          [](const ShardShape& of) { return count_of(of.margins, "base_margin column"); });
  require(a.has_queries == b.has_queries,
          [](const ShardShape& of) { return of.has_queries ? "queries" : "no queries"; });
  if (a.outer_queries.empty() || b.outer_queries.empty()) return;
  if (a.outer_queries.back() != b.outer_queries.front()) return;
  refuse(
      "in the set {}, the query {} is cut between {} and {}\n  next: give each query to one "
      "worker, under an id of its own",
      quote(set), quote(b.outer_queries.front()), a_name, b_name);
}

// Checks that all shards with rows have the same shape, and returns the last one's.
ShardShape common_shape(const Group& group, const std::string& set,
                        std::span<const ShardShape> shapes) {
  std::size_t last = shapes.size();
  for (std::size_t rank = 0; rank < shapes.size(); ++rank) {
    if (shapes[rank].rows == 0) continue;
    if (last < rank)
      require_fit(set, shapes[last], group.name(last), shapes[rank], group.name(rank));
    last = rank;
  }
  if (last == shapes.size()) refuse("the set {} has no rows", quote(set));
  return shapes[last];
}

// Returns whether the shards state their global rows. Those must then cover each row exactly once.
bool has_places(const std::string& set, std::span<const ShardShape> shapes) {
  std::vector<Stretch> all;
  std::uint64_t rows = 0;
  for (const ShardShape& shape : shapes) {
    all.insert(all.end(), shape.places.begin(), shape.places.end());
    rows += shape.rows;
  }
  if (all.empty()) return false;
  std::ranges::sort(all, {}, &Stretch::first_row);
  std::uint64_t next = 0;
  for (const Stretch& stretch : all) {
    if (stretch.first_row != next) break;
    next += stretch.rows;
  }
  if (next != rows) fail("no worker holds row {} of the set {}, or several do", next, quote(set));
  return true;
}

}  // namespace

Dataset checked_set(const Table& table, const Schema& schema, const LabelRule& rule, bool binned,
                    ThreadPool& pool) {
  if (table.rows() == 0) return {};
  Dataset data = table.values_for(schema);
  require_base_margins(data, schema);
  data.labels = checked_labels(table, schema, rule, pool);
  data.query_starts = checked_queries(table);
  data.weights = checked_weights(table, rule, pool);
  data.base_margins = checked_columns(data.base_margins, data.rows(), {}, "base margin", pool);
  check_values_once(table, data, schema, binned, pool);
  return data;
}

TrainingData assemble(Group& group, std::span<const NamedTable> sets, const Schema& schema,
                      const LabelRule& rule, ThreadPool& pool) {
  std::vector<Setting> names;
  names.reserve(sets.size());
  for (const NamedTable& set : sets) names.push_back({"set", quote(set.name)});
  require_same(group, names, "give all workers the same sets, even if some have no rows");

  TrainingData data{schema, std::vector<Dataset>(sets.size())};
  check_together(group, [&] {
    for (std::size_t i = 0; i < sets.size(); ++i) {
      try {
        data.sets[i] = checked_set(sets[i].table, schema, rule, i == 0, pool);
      } catch (const InputError& error) {
        refuse("the set {}{}: {}", quote(sets[i].name),
               group.size() > 1 ? " of " + group.name(group.rank()) : "", error.what());
      }
    }
  });

  std::uint64_t targets = 0;  // of the sets with labels
  for (std::size_t i = 0; i < sets.size(); ++i) {
    Dataset& set = data.sets[i];
    set.name = sets[i].name;
    const std::vector<ShardShape> shapes = group.allgather_values(shape_of(set, sets[i].table));
    const ShardShape typical = common_shape(group, set.name, shapes);
    if (targets == 0) targets = typical.targets;
    if (typical.targets != 0 && typical.targets != targets) {
      refuse("the set {} has {}, but an earlier set has {}", quote(set.name),
             count_of(typical.targets, "label column"), targets);
    }
    set.targets = std::max<std::size_t>(targets, rule.interval ? 2 : 1);
    set.labels.resize(set.rows() * set.targets);

    if (typical.has_queries && set.rows() == 0) set.query_starts = {0};
    if (has_places(set.name, shapes)) continue;
    std::uint64_t before = 0;
    for (std::size_t rank = 0; rank < group.rank(); ++rank) before += shapes[rank].rows;
    set.shift_rows(before);
  }
  return data;
}

}  // namespace treering
