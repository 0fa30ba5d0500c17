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

// Tells a table's decimal mark from the numbers that can have only one. Columns of text have no
// say: a list such as "1,2" must not turn another column's 1,200 into 1.2.
class DecimalMarkPoll {
 public:
  explicit DecimalMarkPoll(Spelling spelling) : spelling_(std::move(spelling)) {}

  void start_file(std::vector<std::size_t> unread_columns);
  void add_row(std::span<const std::string> cells);

  // Nothing while the file's rows leave it open.
  std::optional<char> result() const;

  // Whether a column of numbers, in any file, had a point that may separate thousands.
  bool saw_doubtful_points() const;

  // The columns of the file at hand that had such a point.
  std::vector<std::size_t> doubtful_columns() const;

 private:
  struct Votes {
    std::int64_t commas_over_points = 0;
    CellCounts counts;
    bool doubtful_point = false;
  };

  bool has_a_say(std::size_t column) const;

  Spelling spelling_;
  std::vector<Votes> columns_;
  std::vector<std::size_t> unread_;
  bool doubtful_before_ = false;
};

}  // namespace treering
