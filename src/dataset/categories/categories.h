#pragma once

// Gives categories their codes. A code depends only on the names, and never on the rows.

#include <string>
#include <vector>

#include "base/schema.h"
#include "formats/cells/category_value.h"

namespace treering {

// The distinct names in their own order. Unless they are text, 7.0 and 7 are both the integer 7.
Categories list_categories(std::vector<std::string> names, CategoryType type);

// The distinct names in canonical order: by value if they are integers or CategoryType::kValues,
// and otherwise by their bytes.
Categories sort_categories(std::vector<std::string> names,
                           CategoryType type = CategoryType::kUntyped);

// Keeps the codes of `categories`, and gives the next ones to the names that match none of them.
// Those are sorted unless they come `in_order`.
void append_categories(Categories& categories, const std::vector<std::string>& names,
                       CategoryType type = CategoryType::kUntyped, bool in_order = false);

}  // namespace treering
