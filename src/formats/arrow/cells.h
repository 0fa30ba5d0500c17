#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>

#include "formats/arrow/column.h"
#include "formats/arrow/spelling.h"
#include "formats/arrow/words.h"

namespace treering {

// One column's values in some rows: an array, one item of a column of vectors, or a partition's
// value.
struct TypedCells {
  ValueKind kind = ValueKind::kNull;
  std::size_t rows = 0;
  const ArrowColumn* array = nullptr;
  bool follows = false;  // the column's last cells were a slice of the same array
  // Without an array: the first row's number, and the distance to the next.
  const float* numbers = nullptr;
  std::size_t stride = 0;
  const std::string* word = nullptr;  // the text of every row, if they have one

  void read_numbers(float* out) const {
    if (array != nullptr) return array->read_numbers(out);
    for (std::size_t row = 0; row < rows; ++row) out[row] = numbers[row * stride];
  }

  // Returns nothing for a missing value.
  std::optional<std::string_view> text(std::size_t row, std::string& scratch) const {
    if (array != nullptr) return array->is_null(row) ? std::nullopt : array->text(row, scratch);
    if (word != nullptr) return *word;
    if (std::isnan(numbers[row * stride])) return std::nullopt;
    return scratch = spell_float(numbers[row * stride], true);
  }

  void read_words(WordCodes& codes, float* out) const {
    if (array != nullptr) return codes.read(*array, out, follows);
    std::string scratch;
    for (std::size_t row = 0; row < rows; ++row) {
      if (row > 0 && stride == 0) {
        out[row] = out[0];
      } else {
        const auto spelt = text(row, scratch);
        out[row] = spelt ? codes.code_of(*spelt) : NAN;
      }
    }
  }
};

}  // namespace treering
