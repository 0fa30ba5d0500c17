#include "train/driver.h"

#include <algorithm>
#include <array>

#include "base/hash.h"
#include "base/text.h"
#include "collective/agree.h"
#include "cpu/kernels.h"
#include "learn/tree/constraints.h"
#include "model/model_file.h"
#include "train/checkpoints/checkpoint_folder.h"
#include "train/stop_signals.h"

namespace treering {

using Origin = FinishedRound::Origin;

void Driver::FoldState::read_parameters() {
  params = read_params(parameters, start.get(), custom_objective,
                       score_training_set || set_names.size() > 1);
}

Driver::Driver(std::vector<Fold> folds, DriverOptions options) : options_(std::move(options)) {
  for (Fold& given : folds) {
    FoldState& fold = folds_.emplace_back();
    static_cast<Fold&>(fold) = std::move(given);
    fold.set_names = fold.source->set_names();
    fold.read_parameters();
  }
  gpus_ = std::make_unique<gpu::WorkerGpus>(folds_.at(0).params.gpus, folds_[0].source->gpu());
  if (!options_.verbose && !options_.report && !options_.trace) return;
  std::vector<std::string> kept = folds_[0].source->paths();
  kept.insert(kept.end(), options_.other_files.begin(), options_.other_files.end());
  recorder_ = std::make_unique<Recorder>(RecordPaths{options_.report, options_.trace, kept},
                                         !options_.is_supervised);
}

void Driver::set_params(std::size_t fold, const ParameterList& parameters) {
  FoldState& state = folds_.at(fold);
  state.parameters = parameters;
  state.read_parameters();
  if (state.trainer &&
      state.trainer->set_params(with_named_constraints(state.params, state.loaded.columns))) {
    state.needs_rows = true;
    set_up_in_.reset();
  }
}

std::optional<SharedValues> Driver::training_margins(std::size_t fold) {
  std::optional<Trainer>& trainer = folds_.at(fold).trainer;
  if (!trainer || trainer->records().size() != finished_) return std::nullopt;
  return trainer->training_margins();
}

void Driver::advance(Job& job, std::size_t rounds, Front& front, std::vector<Observer*> observers) {
  begin(job.session(), rounds, front, std::move(observers));
  bool trained = false;
  Bytes logged;
  with_stores_saved([&] {
    logged = job.call(Call::kTrain, [&](Group& group) {
      train(group);
      // If rank 0 is lost while it writes the report, its replacement must do so.
      if (recorder_) group.barrier();
      trained = true;
      return group.size() > 1 ? outcome() : Bytes{};
    });
  });
  if (!trained) replay(logged);
}

void Driver::run(Session& session, std::size_t rounds, Front& front,
                 std::vector<Observer*> observers) {
  begin(session, rounds, front, std::move(observers));
  with_stores_saved([&] { session.run([this](Group& group) { train(group); }); });
}

void Driver::begin(Session& session, std::size_t rounds, Front& front,
                   std::vector<Observer*> observers) {
  session_ = &session;
  front_ = &front;
  observers_ = std::move(observers);
  if (recorder_) observers_.insert(observers_.begin(), recorder_.get());
  if (const auto folder = std::exchange(options_.checkpoint_dir, std::nullopt)) {
    options_.stores.push_back(std::make_shared<CheckpointFolder>(
        *folder, std::bind_front(&Session::notice, &session), folds_[0].source->paths()));
  }
  first_ = begun_ = finished_;
  end_ = first_ + rounds;
  stop_ = false;
  first_settings_ = current_settings();
}

// However `work` ends, and also on a stop signal, the finished rounds are saved first.
void Driver::with_stores_saved(const std::function<void()>& work) {
  if (options_.stores.empty()) return work();
  const auto flush = [this] {
    for (const auto& store : options_.stores) store->flush();
  };
  const BeforeStopping on_signal(flush);
  try {
    work();
  } catch (...) {
    flush();
    throw;
  }
  flush();
}

// Runs from the top in each generation. Every rank takes every step, whatever it has from before.
void Driver::train(Group& group) {
  try {
    join(group);
    if (group.allreduce_value(set_up_in_ == group.generation() ? 0 : 1, max_of<int>()) > 0)
      set_up(group);
    while (!boost_rounds(group)) set_up(group);
    session_->activity().set_place(options_.verbose ? "saving" : "after training");
    describe_models();
    for (Observer* observer : observers_) observer->after_training();
    if (recorder_) record(group);
  } catch (const GroupBroken&) {
    if (recorder_) recorder_->broke(group);
    throw;
  }
}

gpu::WorkerGpus::Connection Driver::connect_gpus(Group& team) {
  warn({"streaming", gpus_->streaming_notice()});
  gpu::WorkerGpus::Connection connection = gpus_->connect(team);
  if (team.rank() == 0) warn({"transport", gpus_->transport_notice()});
  if (team.size() > 1 || options_.verbose) inform(team, {"devices", gpus_->layout(team)});
  return connection;
}

// Trains up to that many rounds. `team` is the group without the workers that are set aside.
Driver::Halt Driver::boost_stint(const Group& group, Group& team, std::size_t rounds) {
  while (rounds > 0 || finished_ == end_) {
    if (!stop_ && finished_ < end_) begin_round();
    const auto [stop, needs_set_up] = vote(team);
    if (stop) {
      if (!margins_are_built_ && !session_->is_repeating_call()) announce_position();
      return Halt::kDone;
    }
    // Rounds from a store pass the observers one by one, so that they can stop at any of them.
    const bool is_stored = finished_ < stored_rounds_.value_or(0);
    if (is_stored || (finished_ < recorded_rounds() && keeps_archived_round(team))) {
      is_stored ? check_stored_params() : store_rounds(group, finished_ + 1);
      take_recorded_round(stored_rounds_.value_or(0));
      continue;
    }
    if (needs_set_up) return Halt::kNeedsSetUp;
    boost(group, team);
    --rounds;
  }
  return Halt::kStintOver;
}

// Collective if there are callbacks. Without them, all ranks come to the same result alone.
Driver::Vote Driver::vote(Group& group) {
  const bool is_done = finished_ >= end_;
  if ((group.size() == 1 && !has_borrowed_params_) || !front_->has_callbacks())
    return {stop_ || is_done, !set_up_in_};
  const std::uint64_t settings = checksum(encode(current_settings()));
  std::array<std::uint64_t, 5> votes = {stop_ ? 1U : 0U, set_up_in_ ? 0U : 1U,
                                        has_borrowed_params_ ? 1U : 0U, settings, ~settings};
  group.allreduce(votes, max_of<std::uint64_t>());
  const auto [stop, needs_set_up, has_borrowed, highest, inverse_of_lowest] = votes;
  if (stop != 0 || is_done) return {.stop = true};
  if (highest == ~inverse_of_lowest && has_borrowed == 0)
    return {.needs_set_up = needs_set_up != 0};
  agree_on_params(group, has_borrowed != 0);
  return {.needs_set_up = group.allreduce_value(set_up_in_ ? 0 : 1, max_of<int>()) > 0};
}

void Driver::announce_position() {
  session_->resumed(fmt::format("round {}", folds_[0].first_round() + finished_));
}

void Driver::boost(const Group& group, Group& team) {
  // This is left until a round needs it, since a finished training that is run again needs none.
  if (!margins_are_built_) {
    for (FoldState& fold : folds_) {
      fold.trainer.value().rebuild_margins();
      fold.trainer.value().check_gradients(team);
    }
    team.barrier();
    margins_are_built_ = true;
    announce_position();
  }
  const std::size_t number = folds_[0].first_round() + finished_;
  session_->activity().set_place("round", number);
  const double waited_before = team.traffic().seconds_waited;
  const std::uint64_t calls_before = team.calls();
  const Clock::time_point start = session_->now();
  if (recorder_) recorder_->timeline().begin_round();
  // After a fault, some folds may have this round already.
  for (FoldState& fold : folds_) {
    if (fold.trainer.value().records().size() == finished_) fold.trainer.value().boost(team);
  }
  const double seconds = seconds_between(start, session_->now());
  const double waited = team.traffic().seconds_waited - waited_before;
  if (recorder_) recorder_->timeline().end_round(number, waited);
  balancer_.add_round(start, session_->now(), seconds - waited, team.calls() - calls_before);
  session_->note_progress();
  session_->note_rounds(number + 1);
  store_rounds(group, finished_ + 1);
  finish_round(Origin::kTrained, seconds);
}

// Stores that many rounds, and any from a checkpoint. A trainer may have more, which came from the
// archive and may yet prove to be another training's.
void Driver::store_rounds(const Group& group, std::size_t rounds) {
  rounds = std::max<std::size_t>(rounds, stored_rounds_.value_or(0));
  for (FoldState& fold : folds_) {
    const Trainer& trainer = fold.trainer.value();
    const bool archives = fold.archive && group.rank() == 0;
    if ((options_.stores.empty() && !archives) || rounds == 0) continue;
    const auto records = trainer.records().first(rounds);
    if (!fold.header) fold.header = {fold.identity.value(), trainer.plan(), trainer.custom_names()};
    const auto& header = fold.header.value();
    if (archives) fold.archive.value().append(header, records);
    for (const auto& store : options_.stores) store->append(header, records, group.rank() == 0);
  }
}

// After `set_up`, this is the same on all ranks.
std::size_t Driver::recorded_rounds() const {
  std::size_t rounds = end_;
  for (const FoldState& fold : folds_)
    rounds = std::min(rounds, fold.trainer.value().records().size());
  return rounds;
}

// Finishes a round that this worker did not train. The first `stored` rounds are of an earlier job.
void Driver::take_recorded_round(std::size_t stored) {
  for (FoldState& fold : folds_) {
    if (fold.replayed.empty()) fold.trainer.value().repeat_objective(finished_);
  }
  finish_round(finished_ < stored ? Origin::kStored : Origin::kMissed);
}

// Does nothing if the round has begun already, as it has after a fault.
void Driver::begin_round() {
  if (begun_ > finished_) return;
  ++begun_;
  for (Observer* observer : observers_) stop_ = observer->before_round() || stop_;
}

// Adds the next round to the models, and tells the observers.
void Driver::finish_round(Origin origin, double seconds) {
  std::vector<std::vector<SetScore>> scores;
  for (std::size_t index = 0; index < folds_.size(); ++index) {
    const FoldState& fold = folds_[index];
    const bool is_from_log = !fold.replayed.empty();
    const RoundRecord& round =
        is_from_log ? fold.replayed[finished_] : fold.trainer.value().records()[finished_];
    scores.push_back(name_scores(
        round.scores, fold.params, {fold.score_training_set ? 0U : 1U, fold.set_names.size()},
        is_from_log ? fold.custom_names : fold.trainer.value().custom_names()));
    front_->edit_model(index, [&](Model& model) { model.add_round(round.trees); });
  }
  const FinishedRound round{.index = finished_ - first_,
                            .asked = end_ - first_,
                            .number = folds_[0].first_round() + finished_,
                            .origin = origin,
                            .seconds = seconds,
                            .scores = scores,
                            .set_names = folds_[0].set_names};
  ++finished_;
  for (Observer* observer : observers_) stop_ = observer->after_round(round) || stop_;
}

// The job has already chosen to go on after these rounds, whatever the observers say here.
void Driver::catch_up(std::size_t rounds, std::size_t stored) {
  while (finished_ < rounds) {
    begin_round();
    take_recorded_round(stored);
  }
}

void Driver::describe_models() {
  for (std::size_t index = 0; index < folds_.size(); ++index) {
    const Trainer& trainer = folds_[index].trainer.value();
    front_->edit_model(index, [&](Model& model) {
      describe_training(model, folds_[index].params, trainer.schema(), trainer.plan().base_score);
    });
  }
}

// A job that fails must leave an older model untouched, so the model is saved only after `gather`
// has shown that all ranks have come this far.
void Driver::record(Group& group) {
  const FoldState& fold = folds_[0];
  const Trainer& trainer = fold.trainer.value();
  const std::size_t threads = pool_.value().size();
  const std::vector<std::uint8_t> aside = balancer_.aside();
  std::vector<RankRecord> ranks =
      recorder_->gather({.task = session_->peers()[group.rank()].task,
                         .host = host_name(),
                         .devices = gpus_->devices(threads),
                         .threads = threads,
                         .simd = std::string(choose_kernels().name),
                         .gpus = gpus_->count(),
                         .rows = trainer.data().sets[0].rows(),
                         .is_aside = !aside.empty() && aside[group.rank()] != 0},
                        group);
  if (group.rank() > 0) return;
  const std::shared_ptr<const Model> model = front_->model(0);
  std::optional<Front::SavedModel> saved = front_->save_model();
  if (!saved) saved = {"", sha256_hex(to_json(*model))};
  for (const auto& store : options_.stores) store->flush();
  RunRecord run{.model_path = saved->path,
                .model_sha256 = saved->sha256,
                .rounds = finished_,
                .first_round = fold.first_round(),
                .resumed_from = std::min<std::uint64_t>(stored_rounds_.value_or(0), finished_),
                .rows = trainer.training_rows(),
                .restarts = session_->restarts(),
                .transport = std::string(gpus_->transport_name()),
                .seconds = session_->job_seconds(),
                .parameters = trainer.first_params(),
                .fingerprints = fingerprints(fold),
                .curves = recorder_->curves(),
                .faults = session_->faults(),
                .moves = balancer_.moves(),
                .ranks = std::move(ranks)};
  run.describe_model(*model);
  for (Observer* observer : observers_) observer->recorded(run);
}

void Driver::inform(const Group& group, const Notice& notice) {
  if (group.rank() > 0 || folds_[0].params.silent || notice.text.empty()) return;
  if (topics_.insert(notice.topic).second) session_->notice(notice.topic, notice.text);
}

void Driver::warn(const Notice& warning) {
  if (!warning.text.empty() && topics_.insert(warning.topic).second)
    front_->warn(*session_, warning);
}

}  // namespace treering
