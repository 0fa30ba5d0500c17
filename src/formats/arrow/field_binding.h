#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/arrow/columnar_file.h"
#include "formats/binding.h"

namespace treering {

// A field of a Parquet or Arrow IPC file, or one of its partitions, that is in use.
struct BoundField {
  std::string name;
  ValueKind kind = ValueKind::kNull;
  std::optional<std::size_t> place;     // among the fields that are read; nothing for a partition
  std::optional<std::string> constant;  // a partition's value, unless that is null
  std::vector<std::int32_t> targets;    // see Roles; a vector has one for each of its items
  bool is_categorical = false;          // pandas had it so, whatever its values are
};

// Like Binding, for such a file.
struct FieldBinding {
  std::vector<int> read;  // the fields to read, in ascending order
  std::vector<BoundField> fields;
  std::vector<std::size_t> kept;  // the `fields` of `DataOptions::keep`
  RowForm form;
  std::vector<std::string> missing_words;
  Markers markers;  // those that the options give

  // Returns a binding that reads only the query ids.
  FieldBinding queries_alone() const;
};

// Refuses a column whose type cannot serve its role, by its name.
FieldBinding bind_fields(const ColumnarFile& file, const FileSet& source, const Roles& roles,
                         Match match);

}  // namespace treering
