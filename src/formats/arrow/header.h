#pragma once

// Describes Parquet and Arrow IPC files as a table with a header, so that their columns get roles
// by the same rules as a CSV file's. The header has the files' own columns, with a vector `v` as
// `v_0`, `v_1` and so on, and then the keys of their partitions.

#include <span>
#include <string>
#include <vector>

#include "formats/arrow/columnar_file.h"
#include "formats/file_set.h"

namespace treering {

// Gives `set` its dialect and its fingerprint. Returns false if its files are text.
// `known_columns` are those of a model or a training set, or empty.
bool describe_columnar(FileSet& set, const std::string& pattern,
                       std::span<const std::string> known_columns);

// What pandas has noted about the frame that a file was written from.
struct PandasNotes {
  std::vector<std::string> index;
  std::vector<std::string> categorical;
};
PandasNotes pandas_notes(const ArrowSchema& schema);

inline std::string name_of_item(const std::string& vector, std::size_t position) {
  return vector + '_' + std::to_string(position);
}

}  // namespace treering
