// What Python needs to know about categories, classes and the order of columns.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cmath>

#include "bindings.h"
#include "formats/cells/category_index.h"
#include "learn/params/constraint_positions.h"

namespace treering::python {
namespace {

using namespace nb::literals;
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

std::string constraint_by_name(const std::string& name, const std::string& value,
                               const Names& columns) {
  Params params;
  params.set(name, value);
  params = with_named_constraints(std::move(params), columns);
  const std::string named = params.monotone_constraints + params.interaction_constraints;
  return named.empty() ? value : named;
}

}  // namespace

void bind_categories(nb::module_& module) {
  nb::enum_<CategoryType>(module, "CategoryType")
      .value("VALUES", CategoryType::kValues)
      .value("TEXT", CategoryType::kText);
  module.def("match_classes", match_classes, "labels"_a, "type"_a, "classes"_a, "integers"_a);
  module.def("constraint_by_name", constraint_by_name, "name"_a, "value"_a, "columns"_a);
}

}  // namespace treering::python
