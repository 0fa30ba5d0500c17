#include "dataset/row_order.h"

#include <algorithm>
#include <map>

namespace treering {

std::vector<Stretch> stretches_of(const Dataset& data) {
  std::vector<Stretch> found;
  for (const Piece& piece : data.pieces()) {
    if (found.empty() || found.back().first_row + found.back().rows != piece.first_row)
      found.push_back({piece.first_row});
    found.back().rows += piece.rows.count;
  }
  return found;
}

Order order_rows(std::span<const std::vector<Stretch>> by_rank) {
  std::multimap<std::uint64_t, Holding> by_place;
  for (std::size_t rank = 0; rank < by_rank.size(); ++rank) {
    std::size_t next = 0;
    for (const auto [first_row, rows] : by_rank[rank]) {
      if (rows > 0) by_place.emplace(first_row, Holding{rank, {next, next + rows}});
      next += rows;
    }
  }
  Order order;
  order.reserve(by_place.size());
  for (const auto& [place, holding] : by_place) order.push_back(holding);
  return order;
}

Order order_queries(const Order& rows, std::span<const std::vector<std::uint32_t>> starts) {
  Order order = rows;
  for (auto& [rank, range] : order) {
    const std::vector<std::uint32_t>& own = starts[rank];
    // Empty queries at the very end go with the last rows.
    const auto query_at = [&](std::size_t row) -> std::size_t {
      if (own.empty()) return 0;
      if (row == own.back()) return own.size() - 1;
      return static_cast<std::size_t>(std::ranges::lower_bound(own, row) - own.begin());
    };
    range = {query_at(range.begin), query_at(range.end)};
  }
  return order;
}

std::vector<std::uint32_t> join_queries(const Order& rows,
                                        std::span<const std::vector<std::uint32_t>> starts) {
  const Order queries = order_queries(rows, starts);
  std::vector<std::uint32_t> joined;
  std::size_t before = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const auto& [rank, range] = rows[i];
    for (std::size_t query = queries[i].range.begin; query < queries[i].range.end; ++query)
      joined.push_back(static_cast<std::uint32_t>(before + starts[rank][query] - range.begin));
    before += range.size();
  }
  if (!joined.empty()) joined.push_back(static_cast<std::uint32_t>(before));
  return joined;
}

std::vector<float> join_values(const Order& order, std::span<const std::vector<float>> by_rank,
                               float otherwise) {
  std::vector<std::size_t> lengths(by_rank.size());
  for (const auto& [rank, range] : order) lengths[rank] += range.size();
  std::size_t columns = 0;
  for (std::size_t rank = 0; rank < by_rank.size(); ++rank) {
    if (lengths[rank] > 0) columns = std::max(columns, by_rank[rank].size() / lengths[rank]);
  }
  std::vector<float> all;
  for (std::size_t column = 0; column < columns; ++column) {
    for (const auto& [rank, range] : order) {
      const std::span own(by_rank[rank]);
      if (own.size() == columns * lengths[rank]) {
        std::ranges::copy(own.subspan(column * lengths[rank] + range.begin, range.size()),
                          std::back_inserter(all));
      } else {
        all.insert(all.end(), range.size(), otherwise);
      }
    }
  }
  return all;
}

}  // namespace treering
