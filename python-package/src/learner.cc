// The state behind a Booster: see src/train/learner.h.

#include "train/learner.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "base/buffer.h"
#include "custom_functions.h"
#include "model/editing.h"
#include "treering/collective.h"

namespace treering::python {
namespace {

using engine::Learner;
using Predictions = nb::ndarray<nb::numpy, float, nb::ndim<2>>;
using Texts = std::vector<std::string>;

// Work without the GIL takes a copy of its table, since another thread may change the original.

Texts update(Learner& learner, Communicator& job, const Table& given, std::size_t rounds,
             const nb::object& objective, const ParameterList& defaults) {
  const Table rows = given;  // NOLINT(performance-unnecessary-copy-initialization)
  CustomObjective custom;
  if (!objective.is_none()) {
    custom = [&](const SharedValues& margins, std::size_t outputs) {
      const WithGil gil;
      return call_objective(objective, margins, outputs);
    };
  }
  const WithoutGil released;
  return learner.update(job.job(), rows, rounds, custom, defaults);
}

// The scores, and a warning that may be empty.
std::pair<ScoreList, std::string> evaluate(Learner& learner, Communicator& job, Sets sets,
                                           const nb::object& metric, bool on_margins,
                                           const ParameterList& defaults) {
  EvaluationRequest request{.sets = named(std::move(sets)), .on_margins = on_margins};
  if (!metric.is_none()) {
    const bool as_class = learner.model()->objective == Objective::kSoftmax && !on_margins;
    request.metric = [&, as_class](std::size_t set, auto predictions, const Table* annotations) {
      const WithGil gil;
      return call_metric(metric, set, predictions, annotations, as_class);
    };
  }
  const WithoutGil released;
  const Evaluation found = learner.evaluate(job.job(), request, defaults);
  return {as_list(found.scores), found.warning};
}

// The values row by row, and the warnings about the device and about the rows, which may be empty.
std::tuple<std::variant<Predictions, gpu::DeviceArray>, std::string, std::string> predict(
    const Learner& learner, const Table& given, PredictionKind kind, std::size_t begin,
    std::size_t end, bool approximate, bool by_name, bool stay_on_gpu,
    const ParameterList& defaults) {
  const Table rows = given;  // NOLINT(performance-unnecessary-copy-initialization)
  const PredictionRequest request{.options = {kind, {begin, end}, approximate},
                                  .naming = by_name ? Naming::kNeededNames : Naming::kByPosition,
                                  .stay_on_gpu = stay_on_gpu};
  // Unlike a vector's, a Buffer's pages are first touched by the threads that fill them.
  Buffer<float> values;
  const auto allocate = [&](std::size_t count) {
    values.resize(count);
    return std::span(values);
  };
  PredictionResult result =
      without_gil([&] { return learner.predict(rows, request, allocate, defaults); });
  if (result.on_gpu) return {std::move(*result.on_gpu), result.device_warning, result.rows_warning};
  return {owning_array<Predictions>(std::move(values), {rows.rows(), result.width}),
          result.device_warning, result.rows_warning};
}

void bind_model_edits(nb::class_<Learner>& type) {
  type.def_prop_ro("model", [](const Learner& self) { return ModelSnapshot{self.model()}; })
      .def("set_feature_names",
           [](Learner& self, const Texts& names) {
             self.edit_model([&](Model& model) { set_feature_names(model, names); });
           })
      .def("set_feature_types",
           [](Learner& self, const Texts& types) {
             self.edit_model([&](Model& model) { set_feature_types(model, types); });
           })
      .def(
          "set_attribute",
          [](Learner& self, const std::string& name, const std::optional<std::string>& value) {
            self.edit_model([&](Model& model) { set_attribute(model, name, value); });
          },
          "name"_a, "value"_a.none())
      .def("forget_category_names", [](Learner& self) {
        self.edit_model([](Model& model) {
          for (FeatureInfo& feature : model.schema.info) feature.categories = {};
        });
      });
}

void bind_params(nb::class_<Learner>& type) {
  type.def_prop_rw(
          "params", [](const Learner& self) { return self.params().list; },
          [](Learner& self, const ParameterList& list) {
            self.edit_params([&](GivenParams& params) { params = {list}; });
          })
      .def_prop_rw(
          "constraint_columns",
          [](const Learner& self) { return self.params().constraint_columns; },
          [](Learner& self, const std::map<std::string, Texts>& columns) {
            self.edit_params([&](GivenParams& params) { params.constraint_columns = columns; });
          })
      .def("set_params", &Learner::set_params)
      .def("add_params",
           [](Learner& self, const ParameterList& list) {
             self.edit_params([&](GivenParams& params) { params.add(list); });
           })
      .def("erase_param",
           [](Learner& self, const std::string& name) {
             self.edit_params([&](GivenParams& params) { params.erase(name); });
           })
      .def("training_params", &Learner::training_params, "rows"_a, "defaults"_a);
}

}  // namespace

void bind_learner(nb::module_& module) {
  nb::class_<Learner> type(module, "Learner");
  bind_model_edits(type);
  bind_params(type);
  type.def(nb::init())
      .def(
          "__init__",
          [](Learner* self, const ModelSnapshot& model, const Learner* params_of) {
            new (self)
                Learner(model.model, params_of != nullptr ? params_of->params() : GivenParams{});
          },
          "model"_a, "params_of"_a.none() = nb::none())
      .def("update", update, "job"_a, "rows"_a, "rounds"_a, "objective"_a.none(), "defaults"_a)
      .def("evaluate", evaluate, "job"_a, "sets"_a, "metric"_a.none(), "on_margins"_a, "defaults"_a)
      .def("predict", predict, "rows"_a, "kind"_a, "begin"_a, "end"_a, "approximate"_a, "by_name"_a,
           "stay_on_gpu"_a, "defaults"_a)
      .def("reset", &Learner::reset, nb::call_guard<WithoutGil>())
      .def_prop_ro("trees_walked",
                   [](const Learner& self) { return self.served_model().margins->trees_walked(); });
}

}  // namespace treering::python
