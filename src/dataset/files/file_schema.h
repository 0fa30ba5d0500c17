#pragma once

// What the columns of a table mean, as all workers' training rows show it.

#include <functional>
#include <optional>

#include "base/schema.h"
#include "base/threads.h"
#include "collective/group.h"
#include "formats/parsed_chunk.h"
#include "formats/roles.h"

namespace treering {

// Collective. This worker's training rows, as the rules would read them.
using ReadChunks = std::function<const ParsedChunks&(const ParseRules&)>;

struct Findings {
  Schema schema;
  std::vector<std::uint32_t> identifiers;  // features that look like them
  bool last_is_empty = false;              // that feature, in every row
};

// Collective.
Findings find_schema(Group& group, const Roles& roles, const std::optional<LabelRule>& label,
                     const ReadChunks& read, ThreadPool& pool);

// Collective. A model's schema, with the categories that it lacks after its own. `rules` are those
// for that schema.
Schema extend_schema(Group& group, Schema known, const ParseRules& rules, const ReadChunks& read,
                     ThreadPool& pool);

}  // namespace treering
