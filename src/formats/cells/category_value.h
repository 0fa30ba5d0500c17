#pragma once

// The value that a category's name stands for, whatever its padding and its spelling, and the type
// of column that the name came from.

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace treering {

// Removes spaces, tabs and no-break spaces from both ends.
std::string_view without_padding(std::string_view text);

// Takes "7.0" too, which pandas writes in any integer column with a gap. "007" is not an integer.
std::optional<std::int64_t> to_integer(std::string_view name);

// Equal for 1, 1.0 and True, and for 2024-03-09 and 2024-03-09 00:00:00.
struct CategoryValue {
  enum Kind : std::uint8_t { kNumber, kTime, kWord };

  Kind kind = kWord;
  double number = 0;  // for a time, its seconds
  std::string text;   // a word, or the digits that `number` cannot hold

  auto operator<=>(const CategoryValue&) const = default;
};

CategoryValue category_value(std::string_view name);

// False for a number that no program would print so, such as "007" or "1.10". As a string, that is
// more likely a postcode or a version than a spelling of 7 or 1.1.
bool is_plainly_spelt(std::string_view name);

// What the names of a column's categories were made from. Of the types that workers or batches
// have, the last in this order prevails.
enum class CategoryType : std::uint8_t {
  kValues,   // numbers, booleans or times
  kUntyped,  // the cells of a text file, or names that a C++ program gave
  kText,     // strings, which stay text even if all look like integers
};

// How a table came by the categories of one column.
struct CategorySource {
  CategoryType type = CategoryType::kUntyped;
  // For each name, whether the user declared it. A model keeps those even if no row has them.
  std::vector<bool> declared;
  // Whether every batch of the table declared just these names, in this order.
  bool one_list = false;

  bool declares(std::size_t code) const { return code < declared.size() && declared[code]; }
};

}  // namespace treering
