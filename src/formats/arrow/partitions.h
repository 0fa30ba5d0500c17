#pragma once

// Folders named key=value, as Hive, Spark, DuckDB, Polars and pandas write them. Each stands for a
// column that has one value in all files below it.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/arrow/column.h"
#include "io/text_file.h"

namespace treering {

struct Partition {
  std::string key;
  std::optional<std::string> value;  // nothing for null
};

// The partitions among all folders of a file's path, from the top. A later one hides an earlier
// one.
std::vector<Partition> partitions_of(std::string_view path);

// The keys of the folders that are below `pattern`, or that its wildcards match, for any of its
// files.
std::vector<std::string> partition_keys(const std::string& pattern,
                                        std::span<const DataFile> files);

// Numbers, dates or booleans if the key's values in all files are, and otherwise text.
ValueKind kind_of_partition(const std::string& key, std::span<const DataFile> files);

// The number that a value of that kind stands for.
float number_in_partition(std::string_view value);

}  // namespace treering
