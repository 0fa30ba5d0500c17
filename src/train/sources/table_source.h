#pragma once

#include <memory>
#include <vector>

#include "dataset/tables/table.h"
#include "train/sources/source.h"

namespace treering {

std::vector<std::string> names_of(std::span<const NamedTable> sets);

// Trains on the tables that this worker's program holds. The training set comes first.
std::shared_ptr<Source> table_source(std::vector<NamedTable> sets);

// Collective, and refuses on all ranks together. Gives each set this worker's shard in `group`. If
// the job may shrink, it refuses a set without an origin.
void take_shards(Group& group, std::span<NamedTable> sets);

}  // namespace treering
