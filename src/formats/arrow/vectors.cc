#include "formats/arrow/vectors.h"

#include <algorithm>

namespace treering {
namespace {

// The fields of Spark's struct.
constexpr std::size_t kType = 0;
constexpr std::size_t kSize = 1;
constexpr std::size_t kIndices = 2;
constexpr std::size_t kValues = 3;

}  // namespace

VectorColumn::VectorColumn(const ArrowColumn& column)
    : column_(column),
      is_struct_(std::string_view(column.type().format) == "+s"),
      values_(is_struct_ ? column.field(kValues) : column),
      items_(values_.items()) {}

bool VectorColumn::is_sparse(std::size_t row) const {
  return is_struct_ && column_.field(kType).whole_number(row) == 0;
}

std::optional<std::size_t> VectorColumn::length(std::size_t row) const {
  if (column_.is_null(row) || values_.is_null(row)) return std::nullopt;
  if (!is_sparse(row)) return values_.items_of(row).size();
  const ArrowColumn sizes = column_.field(kSize);
  if (sizes.is_null(row)) return 0;
  return static_cast<std::size_t>(std::max<std::int64_t>(sizes.whole_number(row).value_or(0), 0));
}

bool VectorColumn::read(std::size_t row, std::span<float> out) const {
  const ArrowColumn numbers = items_.slice(values_.items_of(row));
  if (!is_sparse(row)) {
    numbers.read_numbers(out.data());
    return true;
  }
  const ArrowColumn lists = column_.field(kIndices);
  const ArrowColumn indices = lists.items().slice(lists.items_of(row));
  if (indices.size() != numbers.size()) return false;
  std::ranges::fill(out, 0.0F);
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const std::int64_t index = indices.is_null(i) ? -1 : indices.whole_number(i).value_or(-1);
    if (index < 0 || index >= std::ssize(out)) return false;
    numbers.slice({i, i + 1}).read_numbers(&out[static_cast<std::size_t>(index)]);
  }
  return true;
}

}  // namespace treering
