#pragma once

// The order of a set's rows over all workers, each of which may hold several parts of it.

#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

#include "dataset/dataset.h"

namespace treering {

// A worker's next so many rows, and the place of the first among all workers' rows.
struct Stretch {
  std::uint64_t first_row = 0;
  std::uint64_t rows = 0;

  auto fields() { return std::tie(first_row, rows); }
};

// As few as there can be.
std::vector<Stretch> stretches_of(const Dataset& data);

// Some of one worker's rows or queries, in its own numbering.
struct Holding {
  std::size_t rank = 0;
  Range range;
};
using Order = std::vector<Holding>;

// Stretches that claim the same place go by rank. Empty ones are left out.
Order order_rows(std::span<const std::vector<Stretch>> by_rank);

// `starts` has each rank's `query_starts`. No query may reach beyond its stretch.
Order order_queries(const Order& rows, std::span<const std::vector<std::uint32_t>> starts);
std::vector<std::uint32_t> join_queries(const Order& rows,
                                        std::span<const std::vector<std::uint32_t>> starts);

// Each rank's values, column by column, as one worker would hold them all. A rank that has none
// counts as having `otherwise` in each.
std::vector<float> join_values(const Order& order, std::span<const std::vector<float>> by_rank,
                               float otherwise);

}  // namespace treering
