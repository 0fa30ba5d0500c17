#pragma once

// The one rule by which a value finds its category or its class, for frames and files alike:
//
//   1. the category with exactly that name;
//   2. else the one with that name less its padding;
//   3. else the only one that has the same CategoryValue.

#include <map>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/schema.h"
#include "formats/cells/category_value.h"

namespace treering {

// What a value that matches no category says about its column.
enum class Mismatch : std::uint8_t {
  kNew,        // It is of the categories' type.
  kGap,        // It is a placeholder such as "?", which any column may have.
  kOtherType,  // such as a number, where the categories are words
  kAmbiguous,  // such as the number 1, where the categories are "01" and "001"
};

// The names must outlive it. Threads may share it.
class CategoryIndex {
 public:
  explicit CategoryIndex(std::span<const std::string> names, bool integers = false);
  explicit CategoryIndex(const Categories& categories)
      : CategoryIndex(categories.names, categories.integers) {}

  // NaN if no category matches.
  float code_of(std::string_view name, CategoryType type = CategoryType::kUntyped) const;
  std::vector<float> codes_of(std::span<const std::string> names,
                              CategoryType type = CategoryType::kUntyped) const;

  // For a name that `code_of` does not find.
  Mismatch mismatch(std::string_view name, CategoryType type) const;

 private:
  // The code of each value, or NaN where several categories have it.
  using Codes = std::map<CategoryValue, float>;

  struct Values {
    Codes all;
    Codes plainly_spelt;
    bool may_be_text = false;
  };

  // Made on first use, since most names match exactly.
  const Values& values() const;

  std::span<const std::string> names_;
  bool integers_;
  std::unordered_map<std::string_view, float> by_name_;
  mutable std::once_flag indexed_;
  mutable Values values_;
};

// Whether some names are only told apart by their padding, from each other or from an empty cell.
bool padding_matters(std::span<const std::string> names);

}  // namespace treering
