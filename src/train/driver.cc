#include "train/driver.h"

#include <algorithm>
#include <array>

#include "base/hash.h"
#include "binning/bin_cache.h"
#include "cpu/cpu_device.h"
#include "dataset/categories/table_categories.h"
#include "dataset/fingerprint.h"
#include "dataset/views.h"
#include "learn/objectives/labels.h"
#include "learn/params/constraint_positions.h"
#include "model/editing.h"
#include "serve/matched_rows.h"
#include "train/annotations.h"

namespace treering {
namespace {

constexpr std::string_view kSameCall =
    "make the same call, with the same parameters and callbacks, on every worker";

void show_devices(const gpu::WorkerGpus& gpus, Session& session, const Group& group, bool silent) {
  if (group.rank() > 0) return;
  if (const std::string text = gpus.transport_notice(); !text.empty())
    session.notice("transport", text);
  if (const std::string text = gpus.layout(group); !text.empty() && group.size() > 1 && !silent)
    session.notice("devices", text);
}

struct SavedRound {
  RoundRecord record;
  std::vector<std::string> custom_names;

  auto fields() { return std::tie(record, custom_names); }
};

}  // namespace

// What the log keeps of one fold.
struct Driver::Outcome {
  Schema schema;
  std::vector<float> base_score;
  std::vector<std::string> custom_names;
  std::vector<RoundRecord> records;  // of one `advance`

  auto fields() { return std::tie(schema, base_score, custom_names, records); }
};

Driver::Driver(std::vector<Fold> folds)
    : gpus_(folds.at(0).params.gpus, gpu_holding(folds.at(0).sets.at(0).table.values())) {
  for (Fold& fold : folds) static_cast<Fold&>(folds_.emplace_back()) = std::move(fold);
}

void Driver::set_params(std::size_t fold, const ParameterList& list) {
  State& state = folds_.at(fold);
  Params params = read_params(list, state.start.get(), state.params.custom_objective,
                              state.score_training_set || state.sets.size() > 1);
  if (state.trainer && state.trainer->set_params(with_named_constraints(params, state.columns)))
    ready_in_.reset();
  state.params = std::move(params);
}

Bytes Driver::save_round(std::size_t round) const {
  if (round >= handed_over_) fail("round {} has not been trained", round);
  const Trainer& trainer = folds_[0].trainer.value();
  return encode(SavedRound{trainer.records()[round], trainer.custom_names()});
}

void Driver::resume(std::span<const Bytes> rounds) {
  supervised_ = true;
  for (const Bytes& bytes : rounds) {
    auto saved = decode<SavedRound>(bytes);
    folds_[0].replayed.push_back(std::move(saved.record));
    folds_[0].custom_names = std::move(saved.custom_names);
  }
}

void Driver::advance(Job& job, std::size_t rounds, Observer& observer) {
  observer_ = &observer;
  first_ = announced_ = handed_over_;
  end_ = first_ + rounds;
  stop_ = false;
  note_settings();
  bool worked = false;
  const Bytes result = job.call(Call::kTrain, [&](Group& group) {
    Bytes outcome = work(job.session(), group);
    worked = true;
    return outcome;
  });
  if (!worked) replay(decode<std::vector<Outcome>>(result));
}

std::vector<Setting> Driver::shared_settings() const {
  std::vector<Setting> settings = {{"folds", std::to_string(folds_.size())}};
  for (const State& fold : folds_) {
    add_settings(settings, fold.params, fold.sets, fold.custom_metric);
    settings.push_back({"scores for the training set", fold.score_training_set ? "yes" : "no"});
  }
  return settings;
}

void Driver::note_settings() {
  settings_ = shared_settings();
  settings_.push_back({"rounds", std::to_string(end_ - first_)});
}

// Becomes the run that would have been made from the model when this `advance` began.
void Driver::start_anew() {
  for (std::size_t index = 0; index < folds_.size(); ++index) {
    State& fold = folds_[index];
    const Model now = observer_->model(index);
    fold.start = std::make_shared<Model>(slice(now, 0, now.rounds() - (handed_over_ - first_)));
    fold.params.inherit(*fold.start);
    if (fold.trainer && fold.trainer->records().size() > fold.replayed.size()) {
      fold.replayed.assign(fold.trainer->records().begin(), fold.trainer->records().end());
    }
    fold.replayed.erase(fold.replayed.begin(),
                        fold.replayed.begin() + static_cast<std::ptrdiff_t>(first_));
    fold.trainer.reset();
  }
  for (std::size_t* count : {&end_, &announced_, &handed_over_}) *count -= first_;
  first_ = 0;
  fingerprints_.reset();
  ready_in_.reset();
  note_settings();
}

Bytes Driver::work(Session& session, Group& group) {
  // Some ranks may have a new run, as after loading a checkpoint, where others go on with an old
  // one.
  const std::vector<std::size_t> firsts = group.allgather_values(first_);
  if (first_ > 0 && std::ranges::count(firsts, first_) < std::ssize(firsts)) start_anew();
  std::vector<Setting> settings = settings_;
  for (const State& fold : folds_) {
    if (fold.start && first_ == 0 && group.size() > 1) settings.push_back(identify(*fold.start));
  }
  require_same(group, settings, kSameCall);
  if (group.allreduce_value(ready_in_ == group.generation() ? 0 : 1, max_of<int>()) > 0)
    set_up(session, group);
  while (!boost_rounds(session, group)) set_up(session, group);
  session.activity().set_place("after training");
  describe_folds();
  std::vector<Outcome> outcomes;
  for (const State& fold : folds_) {
    if (group.size() == 1) break;  // nobody could ask for it
    const Trainer& trainer = fold.trainer.value();
    const auto records = trainer.records().subspan(first_, handed_over_ - first_);
    outcomes.push_back({trainer.schema(),
                        trainer.plan().base_score,
                        trainer.custom_names(),
                        {records.begin(), records.end()}});
  }
  return encode(outcomes);
}

// Every rank takes every step, whatever it has from before.
void Driver::set_up(Session& session, Group& group) {
  if (!pool_) pool_.emplace(session.threads_for(folds_[0].params.nthread));
  // A worker that is alone needs nobody's word on its GPU, and checks its rows while CUDA starts.
  if (group.size() == 1) {
    gpus_.open_early();
  } else {
    place_gpus(session, group);
  }
  session.activity().set_place("binning");
  std::vector<TrainingData> data;
  std::vector<std::uint64_t> fingerprints;
  for (State& fold : folds_) {
    for (const Dataset& set : data.emplace_back(assemble_fold(session, group, fold)).sets)
      fingerprints.push_back(group.size() > 1 ? fingerprint(set, pool_.value()) : 0);
  }
  if (group.size() == 1) place_gpus(session, group);
  warn_of_large_numbers(session, group);
  for (std::size_t index = 0; index < folds_.size(); ++index)
    give_rows(index, std::move(data[index]));
  require_same_rows(group, fingerprints);
  for (State& fold : folds_) fold.trainer.value().synchronise(group);
  ready_in_ = group.generation();
  if (handed_over_ == first_) describe_folds();
}

void Driver::place_gpus(Session& session, Group& group) {
  gpus_.place(group);
  session.activity().set_devices(gpus_.devices(pool_.value().size()));
  if (gpus_.warning().empty() || std::exchange(warned_, true)) return;
  warn(session, group, "device", gpus_.warning());
}

// Two numbers that become one float32 may lie on different workers.
void Driver::warn_of_large_numbers(Session& session, Group& group) {
  const Table& table = folds_[0].sets[0].table;
  LargeNumbers all;
  for (const auto& sample : group.allgather_values(table.large_numbers)) all.add(sample);
  const std::string warning = all.warning(table.schema);
  if (warning.empty() || std::exchange(warned_of_numbers_, true)) return;
  warn(session, group, "numbers", warning);
}

void Driver::warn(Session& session, const Group& group, const std::string& topic,
                  const std::string& text) {
  if (group.size() == 1 || supervised_) {
    observer_->warn(text);
  } else {
    session.notice(topic, text);
  }
}

TrainingData Driver::assemble_fold(Session& session, Group& group, State& fold) {
  ThreadPool& pool = pool_.value();
  const Schema schema =
      agree_on_schema(group, fold.sets[0].table, fold.start ? &fold.start->schema : nullptr, pool);
  if (fold.start) note_column_order(group, fold, schema);
  TrainingData data = assemble(group, fold.sets, schema, label_rule(fold.params), pool);
  check_validation_sets(session, group, fold, schema);
  if (fold.custom_metric || fold.params.custom_objective)
    require_same_classes(group, fold.sets, schema);
  fold.annotations.resize(fold.sets.size());
  for (std::size_t set = fold.score_training_set ? 0 : 1; set < fold.sets.size(); ++set) {
    if (fold.custom_metric && group.size() > 1)
      fold.annotations[set] = gather_annotations(group, fold.sets[set].table);
  }
  return data;
}

void Driver::note_column_order(Group& group, State& fold, const Schema& schema) {
  fold.columns = agree_on_column_names(group, fold.sets[0].table);
  if (fold.columns == schema.names) fold.columns.clear();
  // A validation set without names has the training set's columns.
  for (NamedTable& set : fold.sets) {
    Schema& own = set.table.schema;
    if (own.names.empty() && own.features == fold.columns.size()) own.names = fold.columns;
  }
}

void Driver::check_validation_sets(Session& session, Group& group, const State& fold,
                                   const Schema& schema) {
  const auto is_used = [&](std::size_t feature) {
    return fold.start ? splits_on(*fold.start)(feature) : has_values(fold.sets[0].table, feature);
  };
  const std::string warning =
      check_categories(group, std::span(fold.sets).subspan(1), schema, is_used);
  if (warning.empty() || group.rank() > 0 || fold.params.silent) return;
  if (!std::exchange(warned_of_categories_, true)) warn(session, group, "categories", warning);
}

void Driver::give_rows(std::size_t index, TrainingData data) {
  State& fold = folds_[index];
  ThreadPool& pool = pool_.value();
  if (!fold.trainer) {
    Schedule schedule{
        .rounds = UINT32_MAX, .score_training_set = fold.score_training_set, .start = fold.start};
    schedule.objective = [this, index](const SharedValues& margins, std::size_t outputs) {
      return observer_->objective(index, margins, outputs);
    };
    if (fold.custom_metric) {
      schedule.metric = {[this, index](std::size_t set, auto predictions, const Dataset& rows) {
                           const std::optional<Table>& given = folds_[index].annotations[set];
                           return observer_->metric(index, set, predictions, rows,
                                                    given ? &*given : nullptr);
                         },
                         fold.params.custom_objective};
    }
    schedule.bins = BinCache::bins_of(fold.sets[0].table, data.schema);
    auto device =
        gpus_.count() > 0 ? gpus_.device(pool) : cpu_device(pool, choose_kernels(), schedule.bins);
    fold.trainer.emplace(with_named_constraints(fold.params, fold.columns), std::move(schedule),
                         std::move(data), std::move(device), pool);
  } else if (!ready_in_) {
    fold.trainer->take_rows(std::move(data));
  }
  fold.trainer->restore(std::exchange(fold.replayed, {}), fold.custom_names);
}

void Driver::require_same_rows(Group& group, const std::vector<std::uint64_t>& own) {
  const auto& first =
      recall_or_compute(group, fingerprints_, [&] { return group.allgather_values(own); });
  check_together(group, [&] {
    if (first[group.rank()] == own) return;
    refuse(
        "{} has other rows than it had before\n  next: have every start of the program make the "
        "same rows, and leave them unchanged during training",
        group.name(group.rank()));
  });
}

// Returns false if a change of parameters calls for new devices.
bool Driver::boost_rounds(Session& session, Group& group) {
  const auto connection = gpus_.connect(group);
  show_devices(gpus_, session, group, folds_[0].params.silent);
  while (true) {
    std::size_t complete = SIZE_MAX;
    for (const State& fold : folds_)
      complete = std::min(complete, fold.trainer.value().records().size());
    hand_over(complete);
    if (!stop_ && handed_over_ < end_) announce();

    const std::uint64_t tuning = group.size() > 1 ? checksum(encode(shared_settings())) : 0;
    std::array<std::uint64_t, 4> flags = {stop_ ? 1U : 0U, ready_in_ ? 0U : 1U, tuning, ~tuning};
    group.allreduce(flags, max_of<std::uint64_t>());
    const auto [stop, unready, highest, not_lowest] = flags;
    if (stop != 0 || handed_over_ >= end_) return true;
    if (highest != ~not_lowest) require_same(group, shared_settings(), kSameCall);
    if (unready != 0) return false;
    session.activity().set_place("round", folds_[0].trainer.value().first_round() + handed_over_);
    for (State& fold : folds_) {
      if (fold.trainer.value().records().size() == handed_over_) fold.trainer.value().boost(group);
    }
    session.note_progress();
  }
}

void Driver::announce() {
  if (announced_ > handed_over_) return;
  ++announced_;
  stop_ = observer_->before_round() || stop_;
}

void Driver::hand_over(std::size_t rounds) {
  while (handed_over_ < rounds) {
    announce();
    for (std::size_t index = 0; index < folds_.size(); ++index) {
      const State& fold = folds_[index];
      const bool replayed = !fold.replayed.empty();
      const RoundRecord& record =
          replayed ? fold.replayed[handed_over_] : fold.trainer.value().records()[handed_over_];
      observer_->add_round(
          index, record.trees,
          name_scores(record.scores, fold.params,
                      {fold.score_training_set ? 0U : 1U, fold.sets.size()},
                      replayed ? fold.custom_names : fold.trainer.value().custom_names()));
    }
    ++handed_over_;
    stop_ = observer_->after_round() || stop_;
  }
}

void Driver::describe_folds() {
  for (std::size_t index = 0; index < folds_.size(); ++index) {
    const Trainer& trainer = folds_[index].trainer.value();
    observer_->describe(index, folds_[index].params, trainer.schema(), trainer.plan().base_score);
  }
}

void Driver::replay(std::vector<Outcome> outcomes) {
  ready_in_.reset();
  if (outcomes.size() != folds_.size())
    refuse("a restarted worker made another call than the job had made\n  next: {}", kSameCall);
  const auto describe = [&] {
    for (std::size_t i = 0; i < folds_.size(); ++i)
      observer_->describe(i, folds_[i].params, outcomes[i].schema, outcomes[i].base_score);
  };
  for (std::size_t i = 0; i < folds_.size(); ++i) {
    State& fold = folds_[i];
    if (fold.replayed.size() < first_) {
      const auto earlier = fold.trainer.value().records().first(first_);
      fold.replayed.assign(earlier.begin(), earlier.end());
    }
    fold.replayed.resize(first_);
    std::ranges::move(outcomes[i].records, std::back_inserter(fold.replayed));
    fold.custom_names = outcomes[i].custom_names;
  }
  describe();
  hand_over(folds_[0].replayed.size());
  // The job's callbacks were asked about one more round, and some may have printed or stopped it.
  if (!stop_ && handed_over_ < end_) announce();
  describe();
}

}  // namespace treering
