#include "data/column_types.h"

#include <algorithm>

#include "data/cells.h"

namespace treering {

ColumnType judge_by_cells(const CellCounts& counts) {
  const std::uint64_t numbers = counts.numbers + counts.lookalikes;
  const bool stray = counts.words < numbers && (counts.words == 1 || counts.words * 20 <= numbers);
  return counts.words == 0 || stray ? ColumnType::kNumber : ColumnType::kText;
}

ColumnType judge_by_distinct_values(const std::vector<std::string>& values) {
  const auto numbers = std::ranges::count_if(
      values, [](const std::string& value) { return to_number(value).has_value(); });
  const auto words = std::ssize(values) - numbers;
  return numbers > 32 && numbers > 10 * words ? ColumnType::kNumber : ColumnType::kText;
}

}  // namespace treering
