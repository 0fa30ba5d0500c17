#include "dataset/files/queries.h"

#include <algorithm>
#include <unordered_map>

#include "base/hash.h"
#include "base/text.h"
#include "collective/agree.h"

namespace treering {
namespace {

// This limit counts over all workers, and bounds the memory for the queries' ids.
constexpr std::size_t kQueriesAtOnce = 1U << 20;

// Returns the first query in `some` whose id occurs on a lower rank or earlier in `some`. If there
// is none, it returns `queries.size()`.
std::size_t first_repeat(Group& group, std::span<const Query> queries,
                         std::span<const std::size_t> some) {
  std::size_t first = queries.size();
  std::vector<std::string> ids;
  ids.reserve(some.size());
  std::unordered_map<std::string_view, std::size_t> ours(some.size());
  for (const std::size_t i : some) {
    ids.push_back(queries[i].run->id);
    if (!ours.emplace(queries[i].run->id, i).second) first = std::min(first, i);
  }
  const auto all = group.allgather_values(ids);
  for (const auto& theirs : std::span(all).first(group.rank())) {
    for (const std::string& id : theirs) {
      const auto found = ours.find(id);
      if (found != ours.end()) first = std::min(first, found->second);
    }
  }
  return first;
}

}  // namespace

std::string Query::describe() const {
  return fmt::format("{}: the query {}", chunk->place_of(run->offset), quote(run->id));
}

std::vector<Query> find_queries(const ParsedChunks& chunks) {
  std::vector<Query> queries;
  std::size_t rows = 0;
  for (const ParsedChunk& chunk : chunks) {
    for (const ParsedChunk::QueryRun& run : chunk.queries) {
      if (!queries.empty() && queries.back().run->id == run.id) continue;
      queries.push_back({&chunk, &run, static_cast<std::uint32_t>(rows + run.first_row)});
    }
    rows += chunk.count;
  }
  return queries;
}

void require_distinct(Group& group, std::span<const Query> queries, std::string_view next_step) {
  const std::size_t total = group.allreduce_value(queries.size(), sum_of<std::size_t>());
  std::vector<std::vector<std::size_t>> batches(total / kQueriesAtOnce + 1);
  for (std::size_t i = 0; i < queries.size(); ++i) {
    batches[checksum(std::as_bytes(std::span(queries[i].run->id))) % batches.size()].push_back(i);
  }
  std::size_t first = queries.size();
  for (const auto& batch : batches) first = std::min(first, first_repeat(group, queries, batch));
  check_together(group, [&] {
    if (first == queries.size()) return;
    refuse("{} has rows further up too\n  next: {}", queries[first].describe(), next_step);
  });
}

}  // namespace treering
