#pragma once

// The order of a set's rows over all workers, each of which may hold several parts of it.

#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

#include "dataset/dataset.h"

namespace treering {

// Consecutive rows of one worker, and the global position of the first.
struct Stretch {
  std::uint64_t first_row = 0;
  std::uint64_t rows = 0;

  auto fields() { return std::tie(first_row, rows); }
};

// Adjacent pieces are merged into one stretch.
std::vector<Stretch> stretches_of(const Dataset& data);

// Some of one worker's rows or queries, in its own numbering.
struct Holding {
  std::size_t rank = 0;
  Range range;
};
using Order = std::vector<Holding>;

// Stretches that start at the same position are ordered by rank. Empty ones are left out.
Order order_rows(std::span<const std::vector<Stretch>> by_rank);

// `starts` has each rank's `query_starts`. No query may reach beyond its stretch.
Order order_queries(const Order& rows, std::span<const std::vector<std::uint32_t>> starts);
std::vector<std::uint32_t> join_queries(const Order& rows,
                                        std::span<const std::vector<std::uint32_t>> starts);

// Joins the ranks' values, column by column, as one worker would hold them. If a rank has no
// values, its rows get `otherwise`.
std::vector<float> join_values(const Order& order, std::span<const std::vector<float>> by_rank,
                               float otherwise);

}  // namespace treering
