#include "treering/matrix.h"

#include <algorithm>

#include "base/text.h"
#include "base/transpose.h"
#include "dataset/spill.h"
#include "dataset/tables/table.h"
#include "dataset/tables/table_cache.h"

namespace treering {
namespace {

void require_size(std::string_view what, std::size_t size, std::size_t rows, std::size_t each) {
  if (each > 0 && size / each == rows && size % each == 0) return;
  refuse("there are {} for {} with {} each", count_of(size, what), count_of(rows, "row"), each);
}

void require_distinct(std::vector<std::string> names) {
  std::ranges::sort(names);
  if (const auto twice = std::ranges::adjacent_find(names); twice != names.end())
    refuse("the name {} is given twice", quote(*twice));
  if (const auto bad = std::ranges::find_if_not(names, is_utf8); bad != names.end())
    refuse("the name {} is not UTF-8", quote(*bad));
}

void hold(Table& table, const Rows& rows) {
  table.add(rows, nullptr);
  Spill spill(Spill::IfFull::kUseMemory, 0);
  hold_values(table, spill);
  table.cache = std::make_shared<TableCache>();
}

}  // namespace

Matrix::Matrix(std::size_t columns) : table_(std::make_shared<Table>()) {
  if (columns == 0 || columns > kMaxFeatures)
    refuse("a matrix must have from 1 to {}", count_of(kMaxFeatures, "column"));
  table_->schema.features = static_cast<std::uint32_t>(columns);
}

Table& Matrix::edit() {
  if (table_.use_count() > 1) table_ = std::make_shared<Table>(*table_);
  return *table_;
}

Matrix Matrix::dense(std::span<const float> values, std::size_t columns) {
  Matrix matrix(columns);
  require_size("value", values.size(), values.size() / columns, columns);
  hold(matrix.edit(), {values.size() / columns, values.data(), columns});
  return matrix;
}

Matrix Matrix::sparse(std::span<const std::uint64_t> row_starts,
                      std::span<const std::uint32_t> features, std::span<const float> values,
                      std::size_t columns) {
  Matrix matrix(columns);
  // A copy, so that no other thread can change them between the check and their use.
  const std::vector starts(row_starts.begin(), row_starts.end());
  if (starts.empty() || !std::ranges::is_sorted(starts) || starts.back() > values.size() ||
      features.size() != values.size()) {
    refuse("the rows' starts must ascend and end within the values, each of which needs a feature");
  }
  std::vector<std::uint32_t> sorted;
  for (std::size_t row = 0; row + 1 < starts.size(); ++row) {
    const auto own = features.subspan(starts[row], starts[row + 1] - starts[row]);
    sorted.assign(own.begin(), own.end());
    std::ranges::sort(sorted);
    if (sorted.empty() ||
        (sorted.back() < columns && std::ranges::adjacent_find(sorted) == sorted.end()))
      continue;
    refuse("row {} has a feature twice, or one that is not below {}", row, columns);
  }
  hold(matrix.edit(), {starts.size() - 1, values.data(), 0, starts.data(), features.data()});
  return matrix;
}

Matrix& Matrix::set_labels(std::span<const float> labels, std::size_t targets) {
  require_size("label", labels.size(), rows(), targets);
  edit().labels = transposed(labels, targets);
  edit().targets = targets;
  return *this;
}

Matrix& Matrix::set_label_bounds(std::span<const float> lower, std::span<const float> upper) {
  for (const auto bounds : {lower, upper}) require_size("bound", bounds.size(), rows(), 1);
  edit().lower_bounds.assign(lower.begin(), lower.end());
  edit().upper_bounds.assign(upper.begin(), upper.end());
  return *this;
}

Matrix& Matrix::set_weights(std::span<const float> weights) {
  edit().weights = std::vector(weights.begin(), weights.end());
  return *this;
}

Matrix& Matrix::set_base_margins(std::span<const float> margins, std::size_t outputs) {
  require_size("base margin", margins.size(), rows(), outputs);
  edit().base_margins = transposed(margins, outputs);
  return *this;
}

Matrix& Matrix::set_queries(std::span<const std::uint32_t> sizes) {
  std::vector<std::uint32_t> starts = {0};
  std::uint64_t total = 0;
  for (const std::uint32_t size : sizes)
    starts.push_back(static_cast<std::uint32_t>(total += size));
  if (total != rows())
    refuse("the queries have {}, but the matrix has {}", count_of(total, "row"), rows());
  edit().query_starts = std::move(starts);
  return *this;
}

Matrix& Matrix::set_names(std::vector<std::string> names) {
  if (names.size() != columns())
    refuse("there are {} for {}", count_of(names.size(), "name"), count_of(columns(), "column"));
  require_distinct(names);
  edit().schema.names = std::move(names);
  return *this;
}

Matrix& Matrix::set_categories(std::size_t column, std::vector<std::string> names) {
  if (column >= columns()) refuse("there is no column {} in a matrix of {}", column, columns());
  require_distinct(names);
  Schema& schema = edit().schema;
  schema.info.resize(schema.features);
  schema.info[column].categorical = true;
  CategorySource declared{.declared = std::vector(names.size(), true), .one_list = true};
  edit().set_categories(column, std::move(names), std::move(declared));
  return *this;
}

Matrix& Matrix::set_times(std::size_t column, Seconds seconds) {
  if (column >= columns()) refuse("there is no column {} in a matrix of {}", column, columns());
  std::vector<TimeFeature>& times = edit().schema.reading.times;
  std::erase_if(times, [&](const TimeFeature& time) { return time.feature == column; });
  times.insert(std::ranges::lower_bound(times, column, {}, &TimeFeature::feature),
               {static_cast<std::uint32_t>(column),
                seconds == Seconds::kSince1970 ? TimeKind::kDate : TimeKind::kClock});
  return *this;
}

std::size_t Matrix::rows() const { return table_->rows(); }
std::size_t Matrix::columns() const { return table_->schema.features; }

}  // namespace treering
