// What the driver does in each generation of the job, before any round.

#include <fmt/format.h>

#include <algorithm>

#include "base/memory.h"
#include "base/text.h"
#include "collective/agree.h"
#include "cpu/cpu_device.h"
#include "dataset/fingerprint.h"
#include "learn/tree/constraints.h"
#include "model/model_file.h"
#include "train/checkpoints/resume.h"
#include "train/driver.h"

namespace treering {
namespace {

const char* yes_or_no(bool value) { return value ? "yes" : "no"; }

std::string listed(const std::vector<Setting>& settings) {
  std::vector<std::string> words;
  words.reserve(settings.size());
  for (const auto& [name, value] : settings) words.push_back(fmt::format("{}={}", name, value));
  return words.empty() ? "its first parameters" : fmt::format("{}", fmt::join(words, ", "));
}

}  // namespace

std::vector<Setting> Driver::current_settings() const {
  std::vector<Setting> settings = {
      {"folds", std::to_string(folds_.size())},
      {"places for checkpoints", std::to_string(options_.stores.size())},
      {"a report or trace", yes_or_no(recorder_ != nullptr)}};
  for (const FoldState& fold : folds_) {
    add_settings(settings, fold.params, fold.set_names, fold.custom_metric);
    settings.push_back({"scores for the training set", yes_or_no(fold.score_training_set)});
    std::ranges::move(fold.source->settings(), std::back_inserter(settings));
  }
  return settings;
}

void Driver::agree_on_settings(Group& group) {
  // Some ranks may have a new driver, as after loading a program's checkpoint, where others go on
  // with an old one.
  const std::vector<std::size_t> firsts = group.allgather_values(first_);
  if (first_ > 0 && std::ranges::count(firsts, first_) < std::ssize(firsts)) start_anew();
  if (first_ == 0) follow_job_start(group);
  std::vector<Setting> settings = first_settings_;
  settings.push_back({"rounds", std::to_string(end_ - first_)});
  require_same(group, settings, options_.how_to_agree);
  if (first_ > 0) return;
  settings.clear();
  for (const StartPoint& start : start_points()) settings.push_back(start.identity);
  require_same(group, settings, "give every worker the same model to start from");
}

void Driver::join(Group& group) {
  if (group.size() > 1) agree_on_settings(group);
  if (uses_archive()) follow_archived_start(group);
  if (!options_.stores.empty()) session_->ask_for_time_to_save();
  knows_job_start_ = true;
  if (options_.stores.empty() && observers_.empty()) return;
  // A fault before the first round must not let this job into a store that another job is using.
  const bool has_rounds =
      !options_.stores.empty() && group.allreduce_value(finished_, max_of<std::size_t>()) > 0;
  check_together(group, [&] {
    for (const auto& store : options_.stores) {
      const auto claim = [&] { store->claim(session_->job()); };
      has_rounds ? check_output_early(*session_, group, claim) : claim();
    }
    for (Observer* observer : observers_) observer->joined(*session_, group);
  });
}

void Driver::set_up(Group& group) {
  if (!pool_) {
    find_memory(group);
    // Each thread has buffers of its own, in reading and in training.
    constexpr std::uint64_t kBytesPerThread = 24U << 20;
    const std::uint64_t affordable =
        std::max<std::uint64_t>(memory_.limit().value_or(UINT64_MAX) / kBytesPerThread, 2);
    pool_.emplace(std::min(session_->threads_for(folds_[0].params.nthread), affordable));
  }
  ThreadPool& pool = pool_.value();
  const Clock::time_point start = session_->now();
  const double waited = group.traffic().seconds_waited;
  const bool is_in_memory = folds_[0].source->is_in_memory();
  if (!is_in_memory) enter(Phase::kReading);
  for (FoldState& fold : folds_) {
    const bool has_other_shard = fold.source->regroup(group, pool);
    if (!balancer_.regroup(group) && !has_other_shard) continue;
    fold.needs_rows = true;
    if (fold.trainer) fold.trainer->drop_rows();
  }
  // A worker that is alone needs nobody's word on its GPU, and checks its rows while CUDA starts.
  const bool places_late = is_in_memory && group.size() == 1;
  if (places_late) {
    gpus_->open_early();
  } else {
    place_gpus(group);
  }
  if (is_in_memory) enter(Phase::kBinning);
  for (FoldState& fold : folds_) load(group, fold, places_late ? 1 : gpus_->count());
  if (places_late) place_gpus(group);
  if (!is_in_memory) enter(Phase::kBinning);
  for (std::size_t index = 0; index < folds_.size(); ++index) give_rows(index);
  find_earlier_rounds(group);
  if (may_balance(group)) balancer_.follow(group, *folds_[0].source, folds_[0].trainer.value());
  for (FoldState& fold : folds_) fold.trainer.value().synchronise(group);
  // The only worker that had a checkpoint may have been lost before it shared the rounds.
  if (stored_rounds_ > folds_[0].trainer.value().records().size())
    stored_rounds_ = folds_[0].trainer.value().records().size();
  if (!is_in_memory) return_freed_memory();
  if (may_balance(group)) {
    start_balancing(
        group, seconds_between(start, session_->now()) - (group.traffic().seconds_waited - waited));
  }
  const std::size_t reached = group.allreduce_value(finished_, max_of<std::size_t>());
  set_up_in_ = group.generation();
  margins_are_built_ = false;
  store_rounds(group, reached);
  if (finished_ == first_) describe_models();
  catch_up(reached, stored_rounds_.value_or(0));
}

// Reading and binning are part of a recovery, once one has begun.
void Driver::enter(Phase phase) {
  if (recorder_ && recorder_->timeline().phase() == Phase::kRecovering)
    return session_->activity().set_place("recovery");
  session_->activity().set_place(phase == Phase::kReading ? "reading" : "binning");
  if (finished_ > 0) return;
  for (Observer* observer : observers_) observer->entered(phase);
}

void Driver::find_memory(const Group& group) {
  const std::vector<Peer>& peers = session_->peers();
  MemoryBudget::Neighbours neighbours{.have_their_rows = session_->restarts() > 0};
  if (group.size() > 1) {
    neighbours.count = static_cast<std::size_t>(
        std::ranges::count(peers, peers[group.rank()].machine, &Peer::machine));
  }
  const Params& params = folds_[0].params;
  memory_ =
      MemoryBudget(params.memory_limit, params.scratch_dir, neighbours).shared_by(folds_.size());
}

// Any rank may be the only one that pages, and the job shows the first notice that it gets.
void Driver::report_paging(std::uint64_t resident, std::uint64_t stored) {
  const std::string folder = memory_.folder();
  if (!folds_[0].params.silent && topics_.insert("paging").second) {
    session_->notice(
        "paging",
        fmt::format("{} of a worker's {} of bins do not fit in {}, and are paged from {}",
                    size_of(stored), size_of(resident + stored),
                    memory_.limit() ? "memory_limit" : "its share of the memory", folder));
  }
  if (!is_in_memory(folder)) return;
  warn({"scratch folder",
        fmt::format("warning: {} is a file system in memory, so paging to it saves none\n  next: "
                    "name a folder on a disk in scratch_dir",
                    folder)});
}

void Driver::place_gpus(Group& group) {
  gpus_->place(group);
  session_->activity().set_devices(gpus_->devices(pool_.value().size()));
  warn({"device", gpus_->warning()});
}

void Driver::load(Group& group, FoldState& fold, std::size_t gpus) {
  fold.loaded = fold.source->load(
      group, {.params = fold.params,
              .start = fold.start.get(),
              .pool = pool_.value(),
              .memory = memory_,
              .strength = std::max<std::size_t>(gpus, 1),
              .is_first = !fold.trainer,
              .custom_metric = fold.custom_metric,
              .needs_fingerprints = recorder_ || !options_.stores.empty() || uses_archive(),
              .on_progress = [this](const std::string& set, double fraction) {
                for (Observer* observer : observers_) observer->read(set, fraction);
              }});
  if (!fold.loaded.summary.empty()) {
    inform(group, {"data", fmt::format("training on {}; {} with {}", fold.loaded.summary,
                                       count_of(group.size(), "worker"),
                                       count_of(pool_.value().size(), "thread"))});
  }
  for (const Notice& warning : fold.loaded.warnings) warn(warning);
}

void Driver::give_rows(std::size_t index) {
  FoldState& fold = folds_[index];
  ThreadPool& pool = pool_.value();
  std::optional<TrainingData> rows = std::exchange(fold.loaded.rows, std::nullopt);
  if (!fold.trainer) {
    TrainerOptions options;
    options.score_training_set = fold.score_training_set;
    options.start = fold.start;
    options.add_start_model = [this](auto&... arguments) { front_->add_start_model(arguments...); };
    options.timeline = recorder_ ? &recorder_->timeline() : nullptr;
    options.bins = fold.source->kept_bins(rows.value().schema);
    options.objective = [this, index](const SharedValues& margins, std::size_t outputs) {
      return front_->objective(index, margins, outputs);
    };
    if (fold.custom_metric) {
      options.metric = {[this, index](std::size_t set, auto predictions, const Dataset& all_rows) {
                          return front_->metric(index, set, predictions, all_rows,
                                                folds_[index].source->annotations(set));
                        },
                        fold.params.custom_objective};
    }
    options.memory = memory_;
    const CpuMemory memory{memory_, fold.params, fold.score_training_set,
                           std::bind_front(&Driver::report_paging, this)};
    auto device = gpus_->count() > 0 ? gpus_->device(pool)
                                     : cpu_device(pool, choose_kernels(), options.bins, memory);
    fold.trainer.emplace(with_named_constraints(fold.params, fold.loaded.columns),
                         std::move(options), std::move(rows.value()), std::move(device), pool);
  } else if (fold.needs_rows) {
    fold.trainer->take_rows(std::move(rows.value()));
  }
  fold.needs_rows = false;
  fold.trainer->restore(std::exchange(fold.replayed, {}), fold.custom_names);
}

// "columns", and then each set by name.
std::vector<Setting> Driver::fingerprints(const FoldState& fold) {
  const auto in_hex = [](std::uint64_t value) { return fmt::format("{:016x}", value); };
  std::vector<Setting> all = {{"columns", in_hex(fingerprint(fold.trainer.value().schema()))}};
  for (std::size_t set = 0; set < fold.set_names.size(); ++set)
    all.push_back({fold.set_names[set], in_hex(fold.loaded.fingerprints.at(set))});
  return all;
}

// What a later training must share with this one to resume from its rounds. Checkpoints hold these
// names.
std::vector<Setting> Driver::identity(const FoldState& fold) {
  std::vector<Setting> settings = fold.trainer.value().first_params();
  const std::vector<Setting> found = fingerprints(fold);
  settings.push_back({"sets", std::to_string(fold.set_names.size())});
  settings.push_back({"fingerprint of the columns", found[0].value});
  for (std::size_t set = 0; set < fold.set_names.size(); ++set) {
    settings.push_back({fmt::format("fingerprint of set {}, '{}'", set, fold.set_names[set]),
                        found[set + 1].value});
  }
  // This is the same for a model's JSON and UBJSON.
  if (fold.start)
    settings.push_back({std::string(kStartModelSetting), model_digest(*fold.start).substr(0, 16)});
  if (!fold.score_training_set) settings.push_back({"scores for the training set", "no"});
  if (fold.custom_objective) settings.push_back({"a custom objective", "yes"});
  if (fold.custom_metric) settings.push_back({"a custom metric", "yes"});
  return settings;
}

// Gives the trainers the rounds that the stores and the archive hold.
void Driver::find_earlier_rounds(Group& group) {
  if (!options_.stores.empty() || uses_archive()) {
    for (FoldState& fold : folds_)
      recall_or_compute(group, fold.identity, [&] { return identity(fold); });
  }
  if (!options_.stores.empty())
    recall_or_compute(group, stored_rounds_, [&] { return resume_from_stores(group); });
  for (std::size_t index = 0; index < folds_.size() && uses_archive(); ++index)
    resume_from_archive(group, index);
}

// Returns the number of rounds that were found.
std::uint64_t Driver::resume_from_stores(Group& group) {
  FoldState& fold = folds_[0];
  std::uint64_t found = 0;
  std::string place;
  for (const auto& store : options_.stores) {
    const std::uint64_t rounds =
        resume(group, *store, fold.identity.value(), fold.params, fold.trainer.value(),
               [this](const std::string& topic, const std::string& text) { warn({topic, text}); });
    if (rounds > std::exchange(found, rounds)) place = store->name();
  }
  if (found > 0 && !options_.is_supervised) {
    inform(group, {"resumed in " + place,
                   fmt::format("resuming from {} in {}",
                               count_of(std::min<std::uint64_t>(found, end_), "round"), place)});
  }
  return found;
}

// The callbacks have now set the parameters for the next round, as they did when it was trained.
void Driver::check_stored_params() const {
  const Trainer& trainer = folds_[0].trainer.value();
  const std::vector<Setting>& stored = trainer.records()[finished_].changed_params;
  if (stored == trainer.changed_params()) return;
  refuse(
      "the checkpoint is from another training: its round {} had {}, but this one's has {}\n  "
      "next: use the schedule and callbacks that it had, or give another folder for checkpoints",
      trainer.first_round() + finished_, listed(stored), listed(trainer.changed_params()));
}

}  // namespace treering
