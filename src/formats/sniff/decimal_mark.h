#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "formats/cells/cells.h"
#include "formats/parsed_chunk.h"

namespace treering {

// Finds a table's decimal mark by a vote among the numbers that allow only one reading. Text
// columns do not vote: a list such as "1,2" must not turn another column's 1,200 into 1.2.
class DecimalMarkPoll {
 public:
  explicit DecimalMarkPoll(Spelling spelling) : spelling_(std::move(spelling)) {}

  void start_file(std::vector<std::size_t> unread_columns);
  void add_row(std::span<const std::string> cells);

  // Returns nothing while the vote in the current file is tied.
  std::optional<char> result() const;

  // Whether a column of numbers, in any file, had a point that may separate thousands.
  bool saw_doubtful_points() const;

  // The columns of the current file that had such a point.
  std::vector<std::size_t> doubtful_columns() const;

 private:
  struct Votes {
    std::int64_t commas_over_points = 0;
    CellCounts counts;
    bool doubtful_point = false;
  };

  bool may_vote(std::size_t column) const;

  Spelling spelling_;
  std::vector<Votes> columns_;
  std::vector<std::size_t> unread_;
  bool doubtful_before_ = false;
};

}  // namespace treering
