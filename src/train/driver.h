#pragma once

// The one training driver, under the command, the C++ library, Python and Dask. It takes rows from
// a Source, keeps finished rounds in RoundStores, and tells Observers of them. It agrees settings
// among the workers, places GPUs, and brings replacements up to date; a Trainer grows the trees.
//
// driver.cc has the loop over rounds, driver_setup.cc what each generation does before it,
// driver_replay.cc what a restarted program needs, driver_archive.cc what outlives all workers, and
// driver_balance.cc the stints between which rows may move.

#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "collective/job.h"
#include "gpu/worker_gpus.h"
#include "learn/trainer.h"
#include "train/balance/balancer.h"
#include "train/checkpoints/archive_store.h"
#include "train/front.h"
#include "train/observers/observer.h"
#include "train/report/recorder.h"
#include "train/sources/source.h"

namespace treering {

// One model to train. Cross-validation trains several in step.
struct Fold {
  ParameterList parameters;
  std::shared_ptr<Source> source;
  std::shared_ptr<const Model> start;  // if any, the rounds are added to it
  bool score_training_set = false;
  bool custom_objective = false;
  bool custom_metric = false;
  std::optional<Setting> start_identity;  // `identify(*start)`, if the caller has it already
};

// Stores and records are for a driver of one fold.
struct DriverOptions {
  std::optional<std::string> checkpoint_dir;
  std::vector<std::shared_ptr<RoundStore>> stores;  // besides that folder
  std::optional<std::string> report;
  std::optional<std::string> trace;
  std::vector<std::string> other_files;  // that those two must not overwrite, besides the data
  // A supervisor, such as Dask's, writes the report and the trace, and says where a job resumes.
  bool is_supervised = false;
  // Records the training even without a report, and names the devices even in a job of one.
  bool verbose = false;
  // Each `advance` is one step of a hand-written loop, and may have another objective than the
  // last.
  bool is_stepwise = false;

  // The next step for a user whose workers differ.
  std::string how_to_agree =
      "make the same call, with the same parameters and callbacks, on every worker";
};

class Driver {
 public:
  // All folds train on the threads and devices that the first one asks for.
  explicit Driver(std::vector<Fold> folds, DriverOptions options = {});
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;

  // Collective. Both add up to `rounds` rounds to the front's models; after an exception, the
  // driver is of no more use. `advance` is one entry in a program's log, and may be called again.
  // `run` is all that its job does.
  void advance(Job& job, std::size_t rounds, Front& front, std::vector<Observer*> observers = {});
  void run(Session& session, std::size_t rounds, Front& front, std::vector<Observer*> observers);

  // Takes effect from the next round. Every rank must make the same change.
  void set_params(std::size_t fold, const ParameterList& parameters);
  const Params& params(std::size_t fold) const { return folds_.at(fold).params; }

  // Between calls: the margins of this worker's training rows under the front's model. A worker
  // that took the last rounds from the job's log has none.
  std::optional<SharedValues> training_margins(std::size_t fold);

 private:
  // Identifies the model that a fold starts from.
  struct StartPoint {
    std::optional<std::uint64_t> rounds;  // absent if it starts from nothing
    Setting identity{"a model with fingerprint", "none"};

    bool operator==(const StartPoint&) const = default;
    auto fields() { return std::tie(rounds, identity); }
  };

  struct FoldState : Fold {
    Params params;
    std::vector<std::string> set_names;
    Loaded loaded;  // without its rows, which go to the trainer
    std::optional<Trainer> trainer;
    bool needs_rows = true;
    // For a restarted worker: the rounds that it took from the log, until a trainer has them.
    std::vector<RoundRecord> replayed;
    std::vector<std::string> custom_names;
    std::optional<std::vector<Setting>> identity;    // of the training, for the stores
    std::optional<std::vector<Setting>> first_rows;  // the fingerprints that the job started with
    std::optional<RunHeader> header;
    std::optional<ArchiveStore> archive;

    void read_parameters();

    std::size_t first_round() const { return start ? start->rounds() : 0; }
  };
  struct Outcome;

  // driver.cc
  void begin(Session& session, std::size_t rounds, Front& front, std::vector<Observer*> observers);
  void with_stores_saved(const std::function<void()>& work);
  void train(Group& group);
  gpu::WorkerGpus::Connection connect_gpus(Group& team);
  enum class Halt : std::uint8_t { kStintOver, kNeedsSetUp, kDone };
  Halt boost_stint(const Group& group, Group& team, std::size_t rounds);
  struct Vote {
    bool stop = false;
    bool needs_set_up = false;
  };
  Vote vote(Group& group);
  void announce_position();
  void boost(const Group& group, Group& team);
  void store_rounds(const Group& group, std::size_t rounds);
  std::size_t recorded_rounds() const;
  void take_recorded_round(std::size_t stored);
  void begin_round();
  void finish_round(FinishedRound::Origin origin, double seconds = 0);
  void catch_up(std::size_t rounds, std::size_t stored);
  void describe_models();
  void record(Group& group);
  void inform(const Group& group, const Notice& notice);
  void warn(const Notice& warning);

  // driver_setup.cc
  std::vector<Setting> current_settings() const;
  void agree_on_settings(Group& group);
  void join(Group& group);
  void set_up(Group& group);
  void enter(Phase phase);
  void find_memory(const Group& group);
  void report_paging(std::uint64_t resident, std::uint64_t stored);
  void place_gpus(Group& group);
  void load(Group& group, FoldState& fold, std::size_t gpus);
  void give_rows(std::size_t index);
  static std::vector<Setting> fingerprints(const FoldState& fold);
  static std::vector<Setting> identity(const FoldState& fold);
  std::uint64_t resume_from_stores(Group& group);
  void find_earlier_rounds(Group& group);
  void check_stored_params() const;

  // driver_replay.cc
  void start_anew();
  static StartPoint start_point_of(const Model* start);
  const std::vector<StartPoint>& start_points();
  void follow_job_start(Group& group);
  bool rewind(const std::vector<StartPoint>& starts, std::size_t asked);
  void agree_on_params(Group& group, bool any_has_borrowed);
  Bytes outcome();
  void replay(const Bytes& logged);

  // driver_archive.cc
  bool uses_archive() const;
  void follow_archived_start(Group& group);
  void resume_from_archive(Group& group, std::size_t index);
  bool keeps_archived_round(Group& team);
  void require_first_rows(Group& group, const std::string& name, FoldState& fold);

  // driver_balance.cc
  bool may_balance(const Group& group) const;
  void start_balancing(Group& group, double set_up_seconds);
  Group* form_team(Group& group);
  bool boost_rounds(Group& group);
  std::pair<Halt, std::size_t> share_rounds(Group& group, Halt halt);
  void take_missed_rounds(const Group& group, std::size_t reached);
  void move_rows(Group& group, const Shares& shares);

  DriverOptions options_;
  std::optional<ThreadPool> pool_;
  MemoryBudget memory_;
  std::unique_ptr<Recorder> recorder_;
  std::unique_ptr<gpu::WorkerGpus> gpus_;
  std::deque<FoldState> folds_;  // after what the trainers refer to
  Balancer balancer_;
  std::vector<StartPoint> start_points_;                 // by fold; see `start_points`
  std::optional<std::vector<StartPoint>> first_starts_;  // those of the job's first workers
  std::optional<std::uint64_t> stored_rounds_;           // that the job found in the stores
  std::optional<std::uint32_t> set_up_in_;  // the generation that the trainers are set up for
  bool margins_are_built_ = false;
  bool knows_job_start_ = false;      // all ranks have agreed on the start models
  bool is_rewound_ = false;           // its program loaded a later model than the job started from
  bool has_borrowed_params_ = false;  // and its callbacks then set other parameters than the job's
  std::set<std::string> topics_;      // of the notices so far

  // The present call.
  Session* session_ = nullptr;
  Front* front_ = nullptr;
  std::vector<Observer*> observers_;
  std::vector<Setting> first_settings_;  // before any callback, which a newcomer has yet to run
  std::size_t first_ = 0;                // its rounds, among all of this driver
  std::size_t end_ = 0;
  std::size_t begun_ = 0;     // the rounds that the observers have been asked about
  std::size_t finished_ = 0;  // and those that they have received
  bool stop_ = false;
};

}  // namespace treering
