#pragma once

// Puts rows in the order of their predictions, query by query. All queries are sorted together, so
// the time depends on the number of rows and not on how they are divided into queries. A "place" is
// a position in the sorted array, in which each query keeps the range that its rows have.

#include "gpu/kernels/losses.h"
#include "gpu/kernels/radix_sort.h"
#include "learn/metrics/ranking.h"

namespace treering::gpu {

struct QueryRows {
  std::uint32_t begin = 0;
  std::uint32_t size = 0;
};

// Queries that all have rows. A single one needs neither `starts` nor `of_row`.
struct Queries {
  std::uint32_t rows = 0;
  std::uint32_t count = 0;
  std::uint32_t longest = 0;
  const std::uint32_t* starts = nullptr;  // and where the last one ends
  std::uint32_t* of_row = nullptr;
  std::uint32_t* by_label = nullptr;  // each query's rows from the highest label down

  static constexpr Queries single(std::uint32_t rows) { return {rows, rows > 0 ? 1U : 0U, rows}; }

  constexpr std::uint32_t query_of(std::uint32_t row) const { return count > 1 ? of_row[row] : 0; }
  constexpr QueryRows rows_of(std::uint32_t query) const {
    if (count == 1) return {0, rows};
    return {starts[query], starts[query + 1] - starts[query]};
  }
};

// Two sums that wrap around, so that their differences stay exact over any number of queries.
struct alignas(16) RunningSum {
  std::uint64_t first;
  std::uint64_t second;

  constexpr RunningSum operator+(const RunningSum& other) const {
    return {first + other.first, second + other.second};
  }
};

// An exclusive prefix sum over places, and its total.
struct RunningSums {
  static constexpr std::uint32_t kMaxBlocks = 1024;

  RunningSum* before = nullptr;        // one more than there are places
  RunningSum* block_totals = nullptr;  // kMaxBlocks of them

  // T is a pair of signed integers.
  template <class T>
  constexpr T between(std::uint32_t begin, std::uint32_t end) const {
    const RunningSum low = before[begin];
    const RunningSum high = before[end];
    return {static_cast<std::int64_t>(high.first - low.first),
            static_cast<std::int64_t>(high.second - low.second)};
  }
};

// Working memory, which each metric and the gradients use in turn.
struct OrderSpace {
  SortBuffers sort;
  RunningSums sums;
};

// Ascending keys put the highest prediction first. No key is 0.
constexpr std::uint32_t descending_key(float prediction) { return ~rank_key(prediction); }

// Fills `of_row` and `by_label`.
void index_queries(cudaStream_t stream, const Queries& queries, const float* labels,
                   OrderSpace space);

// In the result, `sort.values` is the row at each place. Ties keep their order.
OrderSpace order_queries(cudaStream_t stream, const Queries& queries, Predictions predictions,
                         OrderSpace space);

}  // namespace treering::gpu
