#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "gpu/device_array.h"
#include "learn/params/model_params.h"
#include "learn/params/parameter.h"
#include "train/checkpoints/memory_store.h"
#include "train/driver.h"
#include "train/observers/early_stopping.h"
#include "train/observers/progress_display.h"
#include "train/sources/table_source.h"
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
class Relay final : public Front, public Observer {
 public:
  Relay(const Driver& driver, nb::handle target, std::vector<ModelHandle*> models)
      : driver_(driver), target_(target), models_(std::move(models)) {}

  std::shared_ptr<const Model> model(std::size_t fold) override {
    const WithGil gil;
    return models_[fold]->snapshot();
  }

  void edit_model(std::size_t fold, const std::function<void(Model&)>& edit) override {
    const WithGil gil;
    edit(models_[fold]->edit());
  }

  bool before_round() override { return ask("before_round"); }

  bool after_round(const FinishedRound& round) override {
    std::vector<ScoreList> scores;
    for (const std::vector<SetScore>& of_fold : round.scores) scores.push_back(as_list(of_fold));
    return ask("after_round", scores);
  }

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
    const Params& params = driver_.params(fold);
    return call_metric(function, set, predictions, given,
                       params.objective == Objective::kSoftmax && !params.custom_objective);
  }

  void warn(Session& session, const Notice& warning) override {
    const WithGil gil;
    if (!nb::cast<bool>(target_.attr("warn")(warning.text))) Front::warn(session, warning);
  }

 private:
  template <class... Arguments>
  bool ask(const char* method, const Arguments&... arguments) {
    const WithGil gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    return nb::cast<bool>(target_.attr(method)(arguments...));
  }

  const Driver& driver_;
  nb::handle target_;
  std::vector<ModelHandle*> models_;
};

// `draw(label, fraction, detail)` may be None, for the bar in the job's terminal.
void advance(Driver& driver, Communicator& job, std::size_t rounds,
             std::vector<ModelHandle*> models, const nb::object& observer, bool progress,
             bool may_stop_early, const nb::object& draw) {
  Relay relay(driver, observer, std::move(models));
  const ProgressDisplay::Draw call_draw = [&draw](const Progress& bar) {
    const WithGil gil;
    draw(bar.label, bar.fraction, bar.detail);
  };
  ProgressDisplay bar(may_stop_early, draw.is_none() ? nullptr : call_draw);
  std::vector<Observer*> observers = {&relay};
  if (progress) observers.push_back(&bar);
  const WithoutGil released;
  driver.advance(job.job(), rounds, relay, observers);
}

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
            new (self) Fold{list,
                            table_source(named(std::move(sets))),
                            if_trained(model),
                            score_training_set,
                            custom_objective,
                            custom_metric};
          },
          "model"_a, "params"_a, "sets"_a, "score_training_set"_a, "custom_objective"_a,
          "custom_metric"_a);
  nb::class_<MemoryStore>(module, "MemoryStore")
      .def("__init__",
           [](MemoryStore* self, const std::vector<nb::bytes>& earlier, std::size_t done) {
             std::vector<Bytes> entries;
             entries.reserve(earlier.size());
             for (const nb::bytes& entry : earlier) {
               const auto* const first = static_cast<const std::byte*>(entry.data());
               entries.emplace_back(first, first + entry.size());
             }
             new (self) MemoryStore(std::move(entries), done);
           })
      .def("entries_from", [](const MemoryStore& store, std::size_t first) {
        std::vector<nb::bytes> entries;
        for (const Bytes& entry : store.entries_from(first))
          entries.emplace_back(entry.data(), entry.size());
        return entries;
      });
  nb::class_<Driver>(module, "Driver")
      .def(
          "__init__",
          [](Driver* self, std::vector<Fold> folds, const std::shared_ptr<MemoryStore>& store,
             std::optional<std::string> checkpoint_dir, std::optional<std::string> report,
             std::optional<std::string> trace) {
            DriverOptions options{
                std::move(checkpoint_dir), {}, std::move(report), std::move(trace)};
            if (store) options.stores.push_back(store);
            new (self) Driver(std::move(folds), std::move(options));
          },
          "folds"_a, "store"_a.none() = nb::none(), "checkpoint_dir"_a = nb::none(),
          "report"_a = nb::none(), "trace"_a = nb::none())
      .def("advance", advance, "job"_a, "rounds"_a, "models"_a, "observer"_a, "progress"_a = false,
           "may_stop_early"_a = false, "draw"_a = nb::none())
      .def("set_params", &Driver::set_params);
  nb::class_<EarlyStopping>(module, "EarlyStopping")
      .def(nb::init<std::size_t, bool, double>(), "patience"_a, "maximize"_a, "min_delta"_a)
      .def("add", &EarlyStopping::add, "round"_a, "score"_a)
      .def_prop_ro("best",
                   [](const EarlyStopping& rule) {
                     const auto& best = rule.best();
                     return best ? std::optional(std::pair(best->round, best->score))
                                 : std::nullopt;
                   })
      .def_prop_ro("rounds_since_best", &EarlyStopping::rounds_since_best)
      .def_prop_ro("should_stop", &EarlyStopping::should_stop)
      .def("mark", [](const EarlyStopping& rule, ModelHandle& model) { rule.mark(model.edit()); });
  module.def("is_maximised", [](const std::string& metric) { return is_maximised(metric); });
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
