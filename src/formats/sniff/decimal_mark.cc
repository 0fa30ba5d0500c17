#include "formats/sniff/decimal_mark.h"

#include <algorithm>

#include "formats/csv/column_types.h"

namespace treering {

void DecimalMarkPoll::start_file(std::vector<std::size_t> unread_columns) {
  doubtful_before_ = saw_doubtful_points();
  columns_.clear();
  unread_ = std::move(unread_columns);
  std::ranges::sort(unread_);
}

void DecimalMarkPoll::add_row(std::span<const std::string> cells) {
  columns_.resize(std::max(columns_.size(), cells.size()));
  for (std::size_t column = 0; column < cells.size(); ++column) {
    const std::string& cell = cells[column];
    Votes& votes = columns_[column];
    const char mark = cell.find(',') == std::string::npos ? '.' : ',';
    if (!to_number(cell, mark)) {
      float unused = 0;
      votes.counts.words += classify(cell, unused, spelling_) == CellKind::kWord ? 1 : 0;
      continue;
    }
    ++votes.counts.numbers;
    if (has_thousands(cell, mark)) {
      votes.doubtful_point = votes.doubtful_point || mark == '.';
    } else if (cell.find(mark) != std::string::npos) {
      votes.commas_over_points += mark == ',' ? 1 : -1;
    }
  }
}

bool DecimalMarkPoll::may_vote(std::size_t column) const {
  return judge_by_cells(columns_[column].counts) != ColumnType::kText &&
         !std::ranges::binary_search(unread_, column);
}

std::optional<char> DecimalMarkPoll::result() const {
  std::int64_t lead = 0;
  for (std::size_t column = 0; column < columns_.size(); ++column)
    lead += may_vote(column) ? columns_[column].commas_over_points : 0;
  if (lead == 0) return std::nullopt;
  return lead > 0 ? ',' : '.';
}

bool DecimalMarkPoll::saw_doubtful_points() const {
  return doubtful_before_ || !doubtful_columns().empty();
}

std::vector<std::size_t> DecimalMarkPoll::doubtful_columns() const {
  std::vector<std::size_t> doubtful;
  for (std::size_t column = 0; column < columns_.size(); ++column) {
    if (may_vote(column) && columns_[column].doubtful_point) doubtful.push_back(column);
  }
  return doubtful;
}

}  // namespace treering
