#pragma once

// A column of kind kVector stands for a column of numbers for each position. It is a list, or the
// struct in which Spark stores a dense or sparse vector. What a sparse one leaves out is 0.

#include <optional>
#include <span>

#include "formats/arrow/column.h"

namespace treering {

class VectorColumn {
 public:
  explicit VectorColumn(const ArrowColumn& column);

  // Returns nothing for a null.
  std::optional<std::size_t> length(std::size_t row) const;

  // `out` must have the row's length. Returns false if a sparse vector's indices do not fit it.
  bool read(std::size_t row, std::span<float> out) const;

  // The numbers of all rows, if those are dense vectors of this length that lie one after another.
  std::optional<ArrowColumn> end_to_end(std::size_t length) const;

  // As `ArrowColumn::whole_number`. Returns nothing for a null too.
  std::optional<std::int64_t> whole_number(std::size_t row, std::size_t position) const;

 private:
  bool is_sparse(std::size_t row) const;

  ArrowColumn column_;
  bool is_struct_;
  ArrowColumn values_;  // the lists
  ArrowColumn items_;
};

}  // namespace treering
