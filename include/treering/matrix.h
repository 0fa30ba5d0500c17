#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "treering/error.h"

namespace treering {

class Table;

// One worker's rows. It copies all that it is given, and keeps feature values of over 8 MiB in a
// temporary file. Copies of a Matrix share those values, and the bins that training makes of them.
// NaN is missing, and so is an absent sparse entry. Whatever has several values for a row goes row
// by row.
class Matrix {
 public:
  static Matrix dense(std::span<const float> values, std::size_t columns);
  // Compressed sparse rows: `row_starts` has one more value than there are rows.
  static Matrix sparse(std::span<const std::uint64_t> row_starts,
                       std::span<const std::uint32_t> features, std::span<const float> values,
                       std::size_t columns);

  Matrix& set_labels(std::span<const float> labels, std::size_t targets = 1);
  // For survival:aft.
  Matrix& set_label_bounds(std::span<const float> lower, std::span<const float> upper);
  // For each row, or for each query.
  Matrix& set_weights(std::span<const float> weights);
  Matrix& set_base_margins(std::span<const float> margins, std::size_t outputs = 1);
  // The rows in each query, in order.
  Matrix& set_queries(std::span<const std::uint32_t> sizes);
  Matrix& set_names(std::vector<std::string> names);
  // The column's values are positions in `names`. A model keeps the list if all workers give the
  // same one. Other matrices may number them differently.
  Matrix& set_categories(std::size_t column, std::vector<std::string> names);
  // The column's values are seconds. A model scores only such columns for a feature that it was
  // given as times, here or in a file or a data frame.
  enum class Seconds : std::uint8_t { kSince1970, kSinceMidnight };
  Matrix& set_times(std::size_t column, Seconds seconds);

  std::size_t rows() const;
  std::size_t columns() const;

  // For the library's own use.
  const Table& table() const { return *table_; }

 private:
  explicit Matrix(std::size_t columns);
  Table& edit();

  std::shared_ptr<Table> table_;
};

}  // namespace treering
