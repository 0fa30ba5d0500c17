#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace treering {

// The record of one move of rows between workers, for the summary and the report.
struct RowMove {
  double seconds = 0;       // since the job's start
  std::uint64_t round = 0;  // the first with the new shares
  std::uint64_t rows = 0;   // of the training set
  std::string cause;

  auto fields() { return std::tie(seconds, round, rows, cause); }
};

// Returns a line such as "moved 500 rows before round 12: rank 1 on node-b is slow".
std::string describe(const RowMove& move);

struct RowMoves {
  std::uint64_t count = 0;
  std::vector<RowMove> first;  // only the earliest, if there are very many

  auto fields() { return std::tie(count, first); }
};

}  // namespace treering
