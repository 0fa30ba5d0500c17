#pragma once

// The one place where workers agree on what the columns mean. Each route (text files, arrays,
// frames, Parquet, batches, Dask's partitions) only describes this worker's shard as SeenRows. The
// schema then follows from all of them by the same rules, however the rows were divided:
//
// - Workers with rows must have the same columns, of the same kinds, and the same missing markers.
// - If all of them declare the same list of categories, it is kept whole and in order. Otherwise
//   the list is the sorted union of what was declared and what occurs.
// - Text labels are numbered in byte order.
// - If training adds to a model, that model's columns, codes and classes stay, and new categories
//   come after its own.

#include <functional>
#include <string>
#include <vector>

#include "collective/group.h"
#include "dataset/schema/column_kind.h"
#include "formats/cells/category_value.h"

namespace treering {

// A worker may cut each list after kMaxBins + 1 names, which is enough to show that it is too long.
struct SeenColumn {
  ColumnKind kind = ColumnKind::kNumbers;
  CategoryType type = CategoryType::kValues;
  bool one_list = false;  // `declared` is the only list that the rows declare, and in its order
  std::vector<std::string> declared;
  std::vector<std::string> used;  // once merged, distinct and in byte order

  bool has_names() const { return !declared.empty() || !used.empty(); }
  auto fields() { return std::tie(kind, type, one_list, declared, used); }
};

struct SeenRows {
  bool is_blank = true;     // the worker knows nothing of the columns, so it fits any
  bool sparse = false;      // it may have fewer features than other workers
  bool from_files = false;  // errors may then suggest the options for files
  std::uint32_t features = 0;
  std::vector<std::string> names;   // in the rows' own order
  std::vector<SeenColumn> columns;  // in the model's order; may be empty if all are numbers
  std::vector<std::string> classes;
  Reading reading;

  // The names are left out, since only one worker's are sent.
  auto fields() {
    return std::tie(is_blank, sparse, from_files, features, columns, classes, reading);
  }
};

// Collective, and refuses on all ranks together. Returns what one worker would have seen in all
// shards. `known` is the schema of the model that training adds to, or null. `has_values` is asked
// only about a column whose kind differs from another worker's, since an empty one fits any kind.
SeenRows merge_workers(Group& group, const SeenRows& own, const Schema* known,
                       const std::function<bool(std::size_t column)>& has_values);

// Turns the result of `merge_workers` into the schema that the model keeps.
Schema make_schema(SeenRows rows, const Schema* known);

}  // namespace treering
