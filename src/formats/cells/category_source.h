#pragma once

#include <cstdint>
#include <vector>

namespace treering {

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
