#pragma once

// Describes files to the schema agreement. The workers first decide together which column is the
// label, and which are numbers, times or categories: by their types, or for text by their cells.

#include "collective/group.h"
#include "dataset/files/shard_reader.h"
#include "dataset/schema/agreement.h"

namespace treering {

struct FileSchema {
  Roles roles;
  Schema schema;
  std::vector<std::uint32_t> identifiers;  // features with another value in almost every row
  bool is_typed = false;                   // the files are Parquet or Arrow IPC
  // For such files and a new schema: each feature's type and declared categories, but none in
  // `used`.
  std::vector<SeenColumn> columns;

  auto fields() { return std::tie(roles, schema, identifiers, is_typed, columns); }
};

// Collective, and refuses on all ranks together. It leaves the training set parsed in `reader`.
FileSchema agree_on_file_schema(Group& group, ShardReader& reader, const LoadRequest& request,
                                ThreadPool& pool);

}  // namespace treering
