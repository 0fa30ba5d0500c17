#pragma once

// A query is a run of rows with one id.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "collective/group.h"
#include "formats/parsed_chunk.h"

namespace treering {

// A Query points into the chunk that holds its first row.
struct Query {
  const ParsedChunk* chunk = nullptr;
  const ParsedChunk::QueryRun* run = nullptr;
  std::uint32_t first_row = 0;  // among this worker's

  // Returns text such as "train.csv, line 12: the query '7'", for errors.
  std::string describe() const;
};

std::vector<Query> find_queries(const ParsedChunks& chunks);

// Collective. Refuses, on all ranks, the first query whose id an earlier one has on any worker.
void require_distinct(Group& group, std::span<const Query> queries, std::string_view next_step);

}  // namespace treering
