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

std::optional<ArrowColumn> VectorColumn::end_to_end(std::size_t length) const {
  const std::size_t rows = column_.size();
  if (is_struct_ || column_.may_have_nulls() || rows == 0) return std::nullopt;
  const std::size_t first = values_.items_of(0).begin;
  const bool is_fixed = fixed_length(column_.type()) == length;
  for (std::size_t row = 0; !is_fixed && row < rows; ++row) {
    const Range items = values_.items_of(row);
    if (items.begin != first + row * length || items.size() != length) return std::nullopt;
  }
  return items_.slice({first, first + rows * length});
}

std::optional<std::int64_t> VectorColumn::whole_number(std::size_t row,
                                                       std::size_t position) const {
  if (position >= length(row).value_or(0)) return std::nullopt;
  const ArrowColumn numbers = items_.slice(values_.items_of(row));
  std::size_t place = position;
  if (is_sparse(row)) {
    const ArrowColumn lists = column_.field(kIndices);
    const ArrowColumn indices = lists.items().slice(lists.items_of(row));
    place = 0;
    while (place < indices.size() &&
           indices.whole_number(place) != static_cast<std::int64_t>(position))
      ++place;
    if (place >= numbers.size()) return 0;
  }
  return numbers.is_null(place) ? std::nullopt : numbers.whole_number(place);
}

}  // namespace treering
