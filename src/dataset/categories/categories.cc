#include "dataset/categories/categories.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "base/text.h"
#include "formats/cells/category_index.h"

namespace treering {
namespace {

using Names = std::vector<std::string>;

bool are_integers(const Names& names, CategoryType type) {
  return type != CategoryType::kText && !names.empty() &&
         std::ranges::all_of(names,
                             [](const std::string& name) { return to_integer(name).has_value(); });
}

// Workers may spell one value in two ways, such as 1 and 1.0. The later one in byte order stays.
Names sorted_by_value(Names names) {
  std::ranges::sort(names);
  std::map<CategoryValue, std::string> distinct;
  for (const std::string& name : names) distinct[category_value(name)] = name;
  names.clear();
  for (auto& [value, name] : distinct) names.push_back(std::move(name));
  return names;
}

}  // namespace

Categories list_categories(Names names, CategoryType type) {
  Categories categories{.integers = are_integers(names, type)};
  std::unordered_set<std::string> seen;
  for (std::string& name : names) {
    if (categories.integers) name = std::to_string(to_integer(name).value());
    if (seen.insert(name).second) categories.names.push_back(std::move(name));
  }
  return categories;
}

Categories sort_categories(Names names, CategoryType type) {
  Categories categories = list_categories(std::move(names), type);
  if (categories.integers) {
    std::ranges::sort(categories.names, {},
                      [](const std::string& name) { return parse_as<std::int64_t>(name); });
  } else if (type == CategoryType::kValues) {
    return list_categories(sorted_by_value(std::move(categories.names)), type);
  } else {
    std::ranges::sort(categories.names);
  }
  return categories;
}

void append_categories(Categories& categories, const Names& names, CategoryType type,
                       bool in_order) {
  Names unknown;
  {
    const CategoryIndex index(categories);
    for (const std::string& name : names) {
      if (std::isnan(index.code_of(name, type))) unknown.push_back(name);
    }
  }
  if (unknown.empty()) return;
  const bool were_integers = categories.integers;
  // Strings of digits join a list of integers as integers.
  const CategoryType joins_as =
      were_integers && type == CategoryType::kText ? CategoryType::kUntyped : type;
  const Categories added = in_order ? list_categories(std::move(unknown), joins_as)
                                    : sort_categories(std::move(unknown), joins_as);
  categories.integers = added.integers && (were_integers || categories.names.empty());
  categories.names.insert(categories.names.end(), added.names.begin(), added.names.end());
  // The string "07" matches the integer 7, but not the string "7" that this has now become.
  if (were_integers && !categories.integers) append_categories(categories, names, type, in_order);
}

}  // namespace treering
