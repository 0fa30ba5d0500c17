#pragma once

// What the values of an Arrow array mean. Every route by which Arrow's data comes in reads it here,
// through the C data interface, so this needs none of Arrow's libraries.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/range.h"
#include "io/arrow_abi.h"

namespace treering {

enum class ValueKind : std::uint8_t {
  kNull,
  kBoolean,
  kInteger,
  kReal,    // a float or a decimal
  kDate,    // or a timestamp
  kClock,   // a time of day or a duration
  kText,    // or bytes
  kBytes,   // of a fixed length, such as a UUID
  kVector,  // a list of numbers, or one of Spark's vectors
  kOther,
};

constexpr bool is_number(ValueKind kind) {
  return kind == ValueKind::kBoolean || kind == ValueKind::kInteger || kind == ValueKind::kReal;
}

// For a dictionary, it is the kind of its values.
ValueKind kind_of(const ArrowSchema& type);

// For a message: "whole numbers", "maps".
std::string_view describe_values(const ArrowSchema& type);

// Returns nothing unless the type is a fixed-size list.
std::optional<std::size_t> fixed_length(const ArrowSchema& type);

// Returns one value of a schema's metadata.
std::optional<std::string_view> metadata_of(const ArrowSchema& schema, std::string_view key);

// A view of an array, which must be valid and outlive it.
class ArrowColumn {
 public:
  ArrowColumn(const ArrowSchema& type, const ArrowArray& array);

  const ArrowSchema& type() const { return *type_; }
  const ArrowArray& array() const { return *array_; }
  ValueKind kind() const { return kind_; }
  std::size_t size() const { return size_; }
  // Where a slice starts within `array()`.
  std::size_t first_row() const { return offset_ - static_cast<std::size_t>(array_->offset); }

  ArrowColumn slice(Range rows) const;
  // A field of a struct, with the same rows. A batch of rows is a struct.
  ArrowColumn field(std::size_t index) const;

  // For a dictionary, it does not say whether the row's entry is null.
  bool is_null(std::size_t row) const { return kind_ == ValueKind::kNull || !has(valid_, row); }
  bool may_have_nulls() const { return kind_ == ValueKind::kNull || valid_ != nullptr; }

  bool is_dictionary() const { return type_->dictionary != nullptr; }
  // The user has declared its categories, and their order.
  bool is_ordered() const {
    return is_dictionary() && (type_->flags & ARROW_FLAG_DICTIONARY_ORDERED) != 0;
  }
  ArrowColumn dictionary() const { return {*type_->dictionary, *array_->dictionary}; }
  // Writes each row's place in the dictionary, which is undefined for a null row.
  void read_indices(std::int64_t* out) const;

  // For numbers, dates and times. A null is NaN, and dates and times are seconds, as in a CSV file.
  void read_numbers(float* out) const;

  // The first row's place in the buffer of values, or of offsets, whose items must be of type T.
  template <class T>
  const T* values() const {
    return static_cast<const T*>(array_->buffers[1]) + offset_;
  }

  // The rest are for a row that is not null.

  // The exact value of an integer, or of a float or a decimal that is whole, if it fits.
  std::optional<std::int64_t> whole_number(std::size_t row) const;

  // Spells a value of any kind up to kBytes as pandas would in a CSV file. Returns nothing for NaN,
  // and for a null entry of a dictionary. The result may refer to `scratch`.
  std::optional<std::string_view> text(std::size_t row, std::string& scratch) const;

  // For a list: the rows of `items()` that it holds.
  Range items_of(std::size_t row) const;
  ArrowColumn items() const { return {*type_->children[0], *array_->children[0]}; }

 private:
  bool has(const void* bits, std::size_t row) const {
    row += offset_;
    return bits == nullptr || (static_cast<const std::uint8_t*>(bits)[row / 8] >> row % 8 & 1) != 0;
  }
  template <class Visit>
  void with_integers(Visit visit) const;
  std::int64_t ticks(std::size_t row) const;
  double real(std::size_t row) const;
  std::string_view bytes(std::size_t row) const;

  const ArrowSchema* type_;
  const ArrowArray* array_;
  std::string_view format_;
  ValueKind kind_;
  const void* valid_;  // null if every row is
  std::size_t offset_;
  std::size_t size_;
};

}  // namespace treering
