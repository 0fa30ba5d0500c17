// What Python needs to know about categories and classes.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cmath>

#include "bindings.h"
#include "formats/cells/category_index.h"

namespace treering::python {
namespace {

using Names = std::vector<std::string>;

// The position in `classes` of each label, or None.
std::vector<std::optional<std::size_t>> match_classes(const Names& labels, CategoryType type,
                                                      const Names& classes, bool integers) {
  const CategoryIndex index(classes, integers);
  std::vector<std::optional<std::size_t>> places;
  places.reserve(labels.size());
  for (const std::string& label : labels) {
    const float code = index.code_of(label, type);
    places.push_back(std::isnan(code) ? std::nullopt
                                      : std::optional(static_cast<std::size_t>(code)));
  }
  return places;
}

}  // namespace

void bind_categories(nb::module_& module) {
  nb::enum_<CategoryType>(module, "CategoryType")
      .value("VALUES", CategoryType::kValues)
      .value("TEXT", CategoryType::kText);
  module.def("match_classes", match_classes, "labels"_a, "type"_a, "classes"_a, "integers"_a);
}

}  // namespace treering::python
