#pragma once

// Describes text files to the schema agreement. Text has no types, so the workers first decide
// together which column is the label, and which are numbers, times or categories.

#include "collective/group.h"
#include "dataset/files/shard_reader.h"

namespace treering {

struct FileSchema {
  Roles roles;
  Schema schema;
  std::vector<std::uint32_t> identifiers;  // features with another value in almost every row

  auto fields() { return std::tie(roles, schema, identifiers); }
};

// Collective, and refuses on all ranks together. It leaves the training set parsed in `reader`.
FileSchema agree_on_file_schema(Group& group, ShardReader& reader, const LoadRequest& request,
                                ThreadPool& pool);

}  // namespace treering
