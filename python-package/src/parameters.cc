// The table of parameters, from which Python takes their names, aliases and defaults.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "learn/params/given_params.h"
#include "model/objective_settings.h"

namespace treering::python {
namespace {

// Nothing, if that is left to TREERING_GPUS.
std::optional<bool> asks_for_gpus(const ParameterList& list) {
  const GpuRequest request = read_scopes(list, {Scope::kMachine, Scope::kTrainingDevice}).gpus;
  if (request.wanted && request.count != 0) return true;
  return request.ruled_out ? std::optional(false) : std::nullopt;
}

std::map<std::string, std::string> objective_defaults(const std::string& name) {
  const auto* const found = std::ranges::find(kObjectiveNames, name);
  if (found == kObjectiveNames.end()) return {};
  return settings_of(static_cast<Objective>(found - kObjectiveNames.begin())).defaults;
}

}  // namespace

void bind_parameters(nb::module_& module) {
  nb::class_<Parameter>(module, "Parameter")
      .def_ro("names", &Parameter::names)
      .def_ro("config_group", &Parameter::config_group)
      .def_ro("config_default", &Parameter::config_default)
      .def_prop_ro("is_held_by_model",
                   [](const Parameter& self) { return self.scope == Scope::kModel; });
  module.def("parameters", [] { return std::vector(parameters().begin(), parameters().end()); });
  module.def("document_parameters", document_parameters);
  module.def("objective_defaults", objective_defaults);
  module.def("asks_for_gpus", asks_for_gpus);
}

}  // namespace treering::python
