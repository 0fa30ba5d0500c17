#include "train/learner.h"

#include "learn/params/given_params.h"
#include "model/editing.h"
#include "train/driver.h"
#include "train/sources/table_source.h"

namespace treering::engine {
namespace {

ParameterList joined(ParameterList first, const ParameterList& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The table's cache owns the training, so the training's copy of the table must not own the cache.
// It is used only during an `update`, whose caller holds the table.
Table with_borrowed_cache(Table table) {
  table.cache = {std::shared_ptr<void>(), table.cache.get()};
  return table;
}

// Outside a job, each call has a job of its own with a new id. Those all count as one.
std::uint64_t id_of(Job& job) { return job.session().peers().size() > 1 ? job.session().job() : 0; }

// Tables that share a cache have the same feature values, but may differ in all of this.
bool have_same_annotations(const Table& a, const Table& b) {
  const auto plain = [](const Table& of) {
    return std::tie(of.schema, of.targets, of.lower_bounds, of.upper_bounds, of.query_starts,
                    of.outer_queries);
  };
  return plain(a) == plain(b) && encode(a.places) == encode(b.places) &&
         have_same_bits(a.labels, b.labels) && have_same_bits(a.weights, b.weights) &&
         have_same_bits(a.base_margins, b.base_margins);
}

// All of a model that a driver depends on, besides the trees.
using Outline = std::tuple<std::size_t, Objective, std::vector<float>, Schema>;

auto outline_of(const Model& model) {
  return std::tuple_cat(std::tuple(model.rounds()),
                        std::tie(model.objective, model.base_score, model.schema));
}

// A copy of `model` that takes over the trees of `earlier`, an earlier state of it, and so copies
// only the rounds since.
Model caught_up(Model earlier, const Model& model) {
  Model copy = slice(model, 0, 0);
  copy.trees = std::move(earlier.trees);
  copy.round_starts = std::move(earlier.round_starts);
  for (std::size_t round = copy.rounds(); round < model.rounds(); ++round)
    copy.add_round(model.trees_of_rounds(round, round + 1));
  return copy;
}

}  // namespace

struct Learner::Snapshot {
  ServedModel served;
  Setting identity;
  std::uint64_t edits = 0;
};

// A driver with its binned rows and its margins, and all that they were computed from.
struct Learner::Training {
  // `earlier` is the model that the last training started from, or an empty one.
  Training(const Table& its_rows, ParameterList its_params, bool is_custom, std::uint64_t its_job,
           const Snapshot& now, Model earlier)
      : rows(with_borrowed_cache(its_rows)),
        params(std::move(its_params)),
        custom_objective(is_custom),
        job(its_job),
        forest(now.served.margins),
        start(now.served.model->outputs() > 0
                  ? std::make_shared<Model>(caught_up(std::move(earlier), *now.served.model))
                  : nullptr),
        source(table_source({{"train", rows}})),
        driver({{.parameters = params,
                 .source = source,
                 .start = start,
                 .custom_objective = is_custom,
                 .start_identity = start ? std::optional(now.identity) : std::nullopt}},
               {.is_stepwise = true}) {}

  Table rows;
  ParameterList params;
  bool custom_objective;
  std::uint64_t job;
  std::weak_ptr<MarginCache> forest;  // It is replaced when the model loses rounds.
  std::shared_ptr<Model> start;
  std::shared_ptr<Source> source;
  Driver driver;
  Outline left;  // the model after the last `update`
};

class Learner::UpdateFront final : public Front {
 public:
  UpdateFront(Learner& learner, const Source& source, const CustomObjective& objective)
      : learner_(learner), source_(source), objective_(objective) {}

  std::shared_ptr<const Model> model(std::size_t /*fold*/) override { return learner_.model(); }

  void edit_model(std::size_t /*fold*/, const std::function<void(Model&)>& edit) override {
    learner_.edit_model(edit);
    ++edits;
  }

  bool has_callbacks() const override { return false; }

  // New labels, weights or parameters need a new driver, but not another walk of all trees.
  void add_start_model(const Model& start, const Schema& schema, Dataset& rows,
                       ThreadPool& pool) override {
    rows.base_margins =
        learner_.served_model().margins->margins({start, start.rounds(), *source_.table(0), schema},
                                                 rows, {}, static_cast<std::int32_t>(pool.size()));
  }

  CustomGradients objective(std::size_t /*fold*/, const SharedValues& margins,
                            std::size_t outputs) override {
    return objective_(margins, outputs);
  }

  void warn(Session& session, const Notice& warning) override {
    if (session.peers().size() > 1) return Front::warn(session, warning);
    warnings.push_back(warning.text);
  }

  std::uint64_t edits = 0;
  std::vector<std::string> warnings;

 private:
  Learner& learner_;
  const Source& source_;
  const CustomObjective& objective_;
};

Learner::Learner(std::shared_ptr<const Model> model, GivenParams params)
    : served_{std::move(model)}, params_(std::move(params)) {}

Learner::~Learner() = default;

std::shared_ptr<const Model> Learner::model() const {
  const std::scoped_lock lock(mutex_);
  return served_.model;
}

ServedModel Learner::served_model() const {
  const std::scoped_lock lock(mutex_);
  return served_;
}

void Learner::edit_model(const std::function<void(Model&)>& edit) {
  ServedModel outdated{.margins = nullptr};  // It is freed after the lock is released.
  const std::scoped_lock lock(mutex_);
  ++edits_;
  std::swap(served_.predictors, outdated.predictors);
  // Unlike `use_count`, dropping the extra reference orders this thread after the last reader.
  const bool is_shared = std::shared_ptr(served_.model).use_count() > 2;
  if (is_shared) served_.model = std::make_shared<Model>(*served_.model);
  const std::size_t rounds = served_.model->rounds();
  // No Model is created const, and nobody else has this one.
  edit(*std::const_pointer_cast<Model>(served_.model));
  if (served_.model->rounds() >= rounds) return;
  outdated.margins = std::exchange(served_.margins, std::make_shared<MarginCache>());
  fingerprint_ = {};
}

GivenParams Learner::params() const {
  const std::scoped_lock lock(mutex_);
  return params_;
}

void Learner::edit_params(const std::function<void(GivenParams&)>& edit) {
  const std::scoped_lock lock(mutex_);
  edit(params_);
}

void Learner::set_params(const ParameterList& list) {
  if (changes_a_model(list)) edit_model([&](Model& model) { set_model_params(model, list); });
  edit_params([&](GivenParams& params) { params.add(list); });
}

ParameterList Learner::training_params(const Table& rows, const ParameterList& defaults) {
  const std::scoped_lock lock(mutex_);
  return joined(defaults, params_.for_training(rows.schema.names));
}

Learner::Snapshot Learner::snapshot() {
  const std::scoped_lock lock(mutex_);
  return {served_, fingerprint_.identify(*served_.model), edits_};
}

ParameterList Learner::params_over(const ParameterList& defaults) const {
  const std::scoped_lock lock(mutex_);
  return joined(defaults, params_.list);
}

std::unique_ptr<Attachment<Learner::Training>> Learner::exchange_training(
    std::unique_ptr<Attachment<Training>> next) {
  const std::scoped_lock lock(mutex_);
  return std::exchange(training_, std::move(next));
}

// The last training if it can go on, and otherwise a new one.
std::shared_ptr<Learner::Training> Learner::prepare_training(const Snapshot& now, std::uint64_t job,
                                                             const Table& rows,
                                                             const ParameterList& params,
                                                             bool is_custom) {
  Model earlier;
  if (const auto kept = exchange_training(nullptr)) {
    std::shared_ptr<Training> last = kept->get();
    if (last && last->forest.lock() == now.served.margins) {
      if (kept->belongs_to(rows.cache.get()) && last->job == job &&
          last->custom_objective == is_custom && last->left == outline_of(*now.served.model) &&
          differ_only_in_eta(last->params, params) && have_same_annotations(last->rows, rows)) {
        if (std::exchange(last->params, params) != params) last->driver.set_params(0, params);
        return last;
      }
      if (last->start) earlier = std::move(*last->start);
    }
  }
  // The last training has been freed by now, so that two are never in memory at once.
  return std::make_shared<Training>(rows, params, is_custom, job, now, std::move(earlier));
}

std::vector<std::string> Learner::update(Job& job, const Table& rows, std::size_t rounds,
                                         const CustomObjective& objective,
                                         const ParameterList& defaults) {
  // Both calls would fit their trees to the same margins, and the model would get both.
  if (is_updating_.exchange(true)) {
    refuse(
        "this booster is already adding a round\n  next: have one thread train it, and do not "
        "train it inside its own objective");
  }
  const auto finish = [](Learner* self) { self->is_updating_ = false; };
  const std::unique_ptr<Learner, decltype(finish)> until_return(this, finish);
  Snapshot before = snapshot();
  const std::shared_ptr<Training> training = prepare_training(
      before, id_of(job), rows, training_params(rows, defaults), objective != nullptr);
  before.served = {};  // or else adding the round would copy the model
  UpdateFront front(*this, *training->source, objective);
  training->driver.advance(job, rounds, front);

  // The driver is kept only if it still matches both the table and the model. The source may have
  // taken another share of the rows, and the objective or another thread may have edited the model.
  const Snapshot after = snapshot();
  if (!rows.cache || training->source->table(0)->cache != rows.cache ||
      after.edits != before.edits + front.edits)
    return std::move(front.warnings);
  const Model& model = *after.served.model;
  training->left = outline_of(model);
  // Copying the driver's margins is quicker than walking the new trees over the raw values.
  if (after.served.margins->take_demand(rows)) {
    if (std::optional<SharedValues> margins = training->driver.training_margins(0))
      after.served.margins->put({model, model.rounds(), rows, model.schema}, std::move(*margins));
  }
  exchange_training(std::make_unique<Attachment<Training>>(*rows.cache, training));
  return std::move(front.warnings);
}

Evaluation Learner::evaluate(Job& job, const EvaluationRequest& request,
                             const ParameterList& defaults) {
  const Snapshot now = snapshot();
  return treering::evaluate(job, now.served, now.identity, params_over(defaults), request);
}

PredictionResult Learner::predict(const Table& rows, PredictionRequest request,
                                  const ServedModel::Allocate& allocate,
                                  const ParameterList& defaults) const {
  const Params machine = read_scopes(params_over(defaults), {Scope::kMachine});
  request.options.gpus = machine.gpus;
  request.nthread = machine.nthread;
  return served_model().predict(rows, request, allocate);
}

void Learner::reset() {
  exchange_training(nullptr);
  served_model().margins->clear();
}

}  // namespace treering::engine
