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

 private:
  bool is_sparse(std::size_t row) const;

  ArrowColumn column_;
  bool is_struct_;
  ArrowColumn values_;  // the lists
  ArrowColumn items_;
};

}  // namespace treering
