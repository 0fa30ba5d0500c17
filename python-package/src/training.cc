#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "custom_functions.h"
#include "train/checkpoints/memory_store.h"
#include "train/driver.h"
#include "train/learner.h"
#include "train/observers/early_stopping.h"
#include "train/observers/progress_display.h"
#include "train/sources/table_source.h"
#include "treering/collective.h"

namespace treering::python {
namespace {

using namespace nb::literals;
using engine::Learner;

std::shared_ptr<const Model> if_trained(const Learner& learner) {
  const std::shared_ptr<const Model> model = learner.model();
  return model->outputs() > 0 ? model : nullptr;
}

// Passes everything on to a Python object, under the GIL.
class Relay final : public Front, public Observer {
 public:
  Relay(const Driver& driver, nb::handle target, std::vector<Learner*> models)
      : driver_(driver), target_(target), models_(std::move(models)) {}

  std::shared_ptr<const Model> model(std::size_t fold) override { return models_[fold]->model(); }

  void edit_model(std::size_t fold, const std::function<void(Model&)>& edit) override {
    models_[fold]->edit_model(edit);
  }

  bool may_miss_rounds() const override { return ask("may_miss_rounds"); }

  bool before_round() override { return ask("before_round"); }

  bool after_round(const FinishedRound& round) override {
    std::vector<ScoreList> scores;
    for (const std::vector<SetScore>& of_fold : round.scores) scores.push_back(as_list(of_fold));
    return ask("after_round", scores, round.origin == FinishedRound::Origin::kStored);
  }

  void recorded(const RunRecord& run) override {
    const WithGil gil;
    target_.attr("recorded")(RunRecord(run));
  }

  CustomGradients objective(std::size_t fold, const SharedValues& margins,
                            std::size_t outputs) override {
    const WithGil gil;
    const nb::object function = target_.attr("objective_of")(fold);
    return call_objective(function, margins, outputs);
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
  bool ask(const char* method, const Arguments&... arguments) const {
    const WithGil gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    return nb::cast<bool>(target_.attr(method)(arguments...));
  }

  const Driver& driver_;
  nb::handle target_;
  std::vector<Learner*> models_;
};

void advance(Driver& driver, Communicator& job, std::size_t rounds, std::vector<Learner*> models,
             const nb::object& observer, ProgressDisplay* bar) {
  Relay relay(driver, observer, std::move(models));
  std::vector<Observer*> observers = {&relay};
  if (bar != nullptr) observers.push_back(bar);
  const WithoutGil released;
  driver.advance(job.job(), rounds, relay, observers);
}

// A file's name need not be UTF-8.
using Path = std::optional<nb::bytes>;

std::optional<std::string> text_of(const Path& path) {
  return path ? std::optional(std::string(path->c_str(), path->size())) : std::nullopt;
}

void make_driver(Driver* self, std::vector<Fold> folds, const std::shared_ptr<MemoryStore>& store,
                 const Path& checkpoint_dir, const Path& report, const Path& trace) {
  DriverOptions options{.checkpoint_dir = text_of(checkpoint_dir),
                        .report = text_of(report),
                        .trace = text_of(trace),
                        .is_supervised = store != nullptr};
  if (store) options.stores.push_back(store);
  new (self) Driver(std::move(folds), std::move(options));
}

}  // namespace

void bind_training(nb::module_& module) {
  nb::class_<Fold>(module, "Fold")
      .def(
          "__init__",
          [](Fold* self, const Learner& model, const ParameterList& list, Sets sets,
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
  nb::class_<Driver>(module, "Driver")
      .def("__init__", make_driver, "folds"_a, "store"_a.none() = nb::none(),
           "checkpoint_dir"_a = nb::none(), "report"_a = nb::none(), "trace"_a = nb::none())
      .def("advance", advance, "job"_a, "rounds"_a, "models"_a, "observer"_a, "bar"_a.none())
      .def_prop_ro("is_silent", [](const Driver& driver) { return driver.params(0).silent; })
      .def("set_params", &Driver::set_params);
  module.def(
      "check_record_paths",
      [](const Path& report, const Path& trace) {
        const RecordPaths paths{text_of(report), text_of(trace)};
        without_gil([&] { paths.check(); });
      },
      "report"_a.none(), "trace"_a.none());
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
      .def("mark", [](const EarlyStopping& rule, Learner& learner) {
        learner.edit_model([&](Model& model) { rule.mark(model); });
      });
  module.def("is_maximised", [](const std::string& metric) { return is_maximised(metric); });
}

}  // namespace treering::python
