#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "gpu/device_array.h"
#include "learn/params/model_params.h"
#include "learn/params/parameter.h"
#include "train/driver.h"
#include "treering/collective.h"

namespace treering::python {
namespace {

using namespace nb::literals;

using Sets = std::vector<std::pair<std::string, Table>>;
using ScoreList = std::vector<std::tuple<std::size_t, std::string, double>>;
// Rows by outputs.
using Columns = nb::ndarray<const float, nb::ndim<2>, nb::device::cpu>;

std::vector<NamedTable> named(Sets sets) {
  std::vector<NamedTable> tables;
  tables.reserve(sets.size());
  for (auto& [name, table] : sets) tables.push_back({name, std::move(table)});
  return tables;
}

std::shared_ptr<const Model> if_trained(const ModelHandle& handle) {
  return handle.snapshot()->outputs() > 0 ? handle.snapshot() : nullptr;
}

ScoreList as_list(std::span<const SetScore> scores) {
  ScoreList list;
  list.reserve(scores.size());
  for (const auto& [set, metric, value] : scores) list.emplace_back(set, metric, value);
  return list;
}

// A copy, row by row, which the user's function may keep or change.
nb::ndarray<nb::numpy, float> to_array(Scores<const float> scores) {
  std::vector<float> values(scores.rows * scores.outputs);
  for (std::size_t k = 0; k < scores.outputs; ++k) {
    for (std::size_t i = 0; i < scores.rows; ++i)
      values[i * scores.outputs + k] = scores.output(k)[i];
  }
  return owning_array<nb::ndarray<nb::numpy, float>>(std::move(values),
                                                     {scores.rows, scores.outputs});
}

// Rows by outputs, as a NumPy array or a GpuArray.
nb::object by_row(const SharedValues& margins, std::size_t rows, std::size_t outputs) {
  std::optional<gpu::DeviceArray> on_gpu = gpu::array_of(margins);
  if (!on_gpu) return nb::cast(to_array({margins.data(), rows, outputs, rows}));
  on_gpu->set_shape({outputs, rows});
  const gpu::DeviceArray turned = on_gpu->transposed();
  return nb::cast(outputs == 1 ? turned : gpu::join_rows({&turned, 1}, gpu::ArrayOrder::kByRow));
}

// The way back.
SharedValues by_output(nb::handle given, std::size_t rows, std::size_t outputs) {
  const auto require_shape = [&](std::size_t its_rows, std::size_t its_outputs) {
    if (its_rows != rows || its_outputs != outputs)
      refuse("the objective's result has the wrong shape");
  };
  if (nb::isinstance<gpu::DeviceArray>(given)) {
    const auto& array = nb::cast<const gpu::DeviceArray&>(given);
    require_shape(array.rows(), array.columns());
    return gpu::device_values(array);
  }
  const auto array = nb::cast<Columns>(given);
  require_shape(array.shape(0), array.shape(1));
  std::vector<float> values(rows * outputs);
  for (std::size_t k = 0; k < outputs; ++k) {
    for (std::size_t i = 0; i < rows; ++i) values[k * rows + i] = array(i, k);
  }
  return values;
}

// `function(set, predictions, all_rows)`. In a job of one, `all_rows` is None.
std::vector<NamedScore> call_metric(nb::handle function, std::size_t set,
                                    Scores<const float> predictions, const Table* given,
                                    bool as_class) {
  // XGBoost's metrics get the class under multi:softmax.
  std::vector<float> classes;
  if (as_class) {
    for (std::size_t row = 0; row < predictions.rows; ++row)
      classes.push_back(static_cast<float>(best_output(predictions, row)));
    predictions = {classes.data(), classes.size()};
  }
  const nb::object all = given == nullptr ? nb::none() : nb::cast(Table(*given));
  std::vector<NamedScore> scores;
  for (auto& [name, value] : nb::cast<std::vector<std::pair<std::string, double>>>(
           function(set, to_array(predictions), all))) {
    scores.push_back({std::move(name), value});
  }
  return scores;
}

// Passes everything on to a Python object, under the GIL.
class Relay final : public Observer {
 public:
  Relay(nb::handle target, std::vector<ModelHandle*> models)
      : target_(target), models_(std::move(models)), as_class_(models_.size()) {}

  void describe(std::size_t fold, const Params& params, const Schema& schema,
                const std::vector<float>& base_score) override {
    const WithGil gil;
    as_class_.at(fold) = params.objective == Objective::kSoftmax && !params.custom_objective;
    describe_training(models_[fold]->edit(), params, schema, base_score);
  }

  void add_round(std::size_t fold, std::span<const Tree> trees,
                 std::span<const SetScore> scores) override {
    const WithGil gil;
    models_[fold]->edit().add_round(trees);
    target_.attr("add_scores")(fold, as_list(scores));
  }

  Model model(std::size_t fold) override {
    const WithGil gil;
    return *models_[fold]->snapshot();
  }

  bool before_round() override { return ask("before_round"); }
  bool after_round() override { return ask("after_round"); }

  CustomGradients objective(std::size_t fold, const SharedValues& margins,
                            std::size_t outputs) override {
    const WithGil gil;
    const std::size_t rows = margins.size() / outputs;
    const auto [gradients, hessians] = nb::cast<std::pair<nb::object, nb::object>>(
        target_.attr("objective")(fold, by_row(margins, rows, outputs)));
    return {by_output(gradients, rows, outputs), by_output(hessians, rows, outputs)};
  }

  std::vector<NamedScore> metric(std::size_t fold, std::size_t set, Scores<const float> predictions,
                                 const Dataset& /*rows*/, const Table* given) override {
    const WithGil gil;
    const nb::object function = target_.attr("metric_of")(fold);
    return call_metric(function, set, predictions, given, as_class_[fold]);
  }

  void warn(const std::string& text) override {
    const WithGil gil;
    target_.attr("warn")(text);
  }

 private:
  bool ask(const char* method) {
    const WithGil gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    return nb::cast<bool>(target_.attr(method)());
  }

  nb::handle target_;
  std::vector<ModelHandle*> models_;
  std::vector<bool> as_class_;
};

// The scores, and a warning that may be empty.
std::pair<ScoreList, std::string> score(Communicator& job, const ModelHandle& handle,
                                        const ParameterList& list, Sets sets,
                                        const nb::object& metric, bool on_margins) {
  const std::shared_ptr<const Model> model = handle.snapshot();
  // Such a model has classes only through a custom objective.
  const bool custom = model->outputs_are_classes && !is_multiclass(model->objective);
  const Params params = read_params(list, if_trained(handle).get(), custom, true);
  const std::vector<NamedTable> tables = named(std::move(sets));
  TableMetric own;
  if (!metric.is_none()) {
    own = [&](std::size_t set, Scores<const float> predictions, const Table* given) {
      const WithGil gil;
      return call_metric(metric, set, predictions, given,
                         params.objective == Objective::kSoftmax && !on_margins);
    };
  }
  const WithoutGil released;
  std::string warning;
  const auto scores = evaluate(job.job(), *model, params, tables, own, on_margins, &warning);
  return {as_list(scores), warning};
}

}  // namespace

void bind_training(nb::module_& module) {
  nb::class_<Fold>(module, "Fold")
      .def(
          "__init__",
          [](Fold* self, const ModelHandle& model, const ParameterList& list, Sets sets,
             bool score_training_set, bool custom_objective, bool custom_metric) {
            const std::shared_ptr<const Model> start = if_trained(model);
            const bool scored = score_training_set || sets.size() > 1;
            new (self) Fold{read_params(list, start.get(), custom_objective, scored),
                            named(std::move(sets)), score_training_set, custom_metric, start};
          },
          "model"_a, "params"_a, "sets"_a, "score_training_set"_a, "custom_objective"_a,
          "custom_metric"_a);
  nb::class_<Driver>(module, "Run")
      .def(nb::init<std::vector<Fold>>())
      .def("advance",
           [](Driver& run, Communicator& job, std::size_t rounds, std::vector<ModelHandle*> models,
              const nb::object& observer) {
             Relay relay(observer, std::move(models));
             const WithoutGil released;
             run.advance(job.job(), rounds, relay);
           })
      .def("set_params", &Driver::set_params)
      .def("save_round",
           [](const Driver& run, std::size_t round) {
             const Bytes bytes = run.save_round(round);
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("resume", [](Driver& run, const std::vector<nb::bytes>& saved) {
        std::vector<Bytes> rounds;
        rounds.reserve(saved.size());
        for (const nb::bytes& round : saved) {
          const auto* const first = static_cast<const std::byte*>(round.data());
          rounds.emplace_back(first, first + round.size());
        }
        run.resume(rounds);
      });
  module.def("set_objective", [](ModelHandle& model, const std::string& value) {
    set_objective(model.edit(), value);
  });
  module.def("set_base_score", [](ModelHandle& model, const std::string& value) {
    set_base_score(model.edit(), value);
  });
  module.def("evaluate", score, "job"_a, "model"_a, "params"_a, "sets"_a, "metric"_a.none(),
             "on_margins"_a);

  module.def("document_parameters", document_parameters);
}

}  // namespace treering::python
