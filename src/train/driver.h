#pragma once

// Training for programs, which hold their own rows and watch each round.

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collective/job.h"
#include "dataset/tables/table.h"
#include "gpu/worker_gpus.h"
#include "learn/trainer.h"
#include "train/evaluate.h"

namespace treering {

// One model to train.
struct Fold {
  Params params;
  std::vector<NamedTable> sets;  // the training set first
  bool score_training_set = false;
  bool custom_metric = false;
  std::shared_ptr<const Model> start;
};

// Each rank's is told of every round once and in order, also of those that its worker missed.
class Observer {
 public:
  virtual ~Observer() = default;

  // Before the first round, and after the last: see `describe_training`.
  virtual void describe(std::size_t fold, const Params& params, const Schema& schema,
                        const std::vector<float>& base_score) = 0;
  virtual void add_round(std::size_t fold, std::span<const Tree> trees,
                         std::span<const SetScore> scores) = 0;

  // The model as those two have made it.
  virtual Model model(std::size_t fold) = 0;

  // Around each round of all folds. If any rank returns true, all stop.
  virtual bool before_round() = 0;
  virtual bool after_round() = 0;

  // See CustomObjective and CustomMetric. `given` is from `gather_annotations`, or null if alone.
  virtual CustomGradients objective(std::size_t fold, const SharedValues& margins,
                                    std::size_t outputs) = 0;
  virtual std::vector<NamedScore> metric(std::size_t fold, std::size_t set,
                                         Scores<const float> predictions, const Dataset& rows,
                                         const Table* given) = 0;

  virtual void warn(const std::string& text) = 0;
};

// Trains some folds in step, on the threads and devices that the first one asks for.
class Driver {
 public:
  explicit Driver(std::vector<Fold> folds);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;

  // Collective, and one entry in the job's log. Adds up to so many rounds. After an exception, the
  // run is of no more use.
  void advance(Job& job, std::size_t rounds, Observer& observer);

  // For the next round on. Every rank must make the same change.
  void set_params(std::size_t fold, const ParameterList& list);

  // For a run of one fold whose supervisor keeps its rounds, and has a new job go on from them.
  // `save_round` gives a round that the observer has been told of. `resume` comes before the first
  // `advance`, on all ranks, of which any may have the rounds. The observer then gets all warnings.
  Bytes save_round(std::size_t round) const;
  void resume(std::span<const Bytes> rounds);

 private:
  struct State : Fold {
    std::optional<Trainer> trainer;
    // From the log, for a worker that was restarted: all rounds so far.
    std::vector<RoundRecord> replayed;
    std::vector<std::string> custom_names;
    std::vector<std::optional<Table>> annotations;  // by set
    std::vector<std::string> columns;  // of the training rows, if not in the model's order
  };
  struct Outcome;

  Bytes work(Session& session, Group& group);
  void note_settings();
  void start_anew();
  std::vector<Setting> shared_settings() const;
  void set_up(Session& session, Group& group);
  void place_gpus(Session& session, Group& group);
  void warn_of_large_numbers(Session& session, Group& group);
  void warn(Session& session, const Group& group, const std::string& topic,
            const std::string& text);
  TrainingData assemble_fold(Session& session, Group& group, State& fold);
  static void note_column_order(Group& group, State& fold, const Schema& schema);
  void check_validation_sets(Session& session, Group& group, const State& fold,
                             const Schema& schema);
  void give_rows(std::size_t index, TrainingData data);
  void require_same_rows(Group& group, const std::vector<std::uint64_t>& own);
  bool boost_rounds(Session& session, Group& group);
  void hand_over(std::size_t rounds);
  void announce();
  void describe_folds();
  void replay(std::vector<Outcome> outcomes);

  std::optional<ThreadPool> pool_;
  gpu::WorkerGpus gpus_;
  std::deque<State> folds_;
  std::optional<std::vector<std::vector<std::uint64_t>>> fingerprints_;  // by rank
  std::optional<std::uint32_t> ready_in_;  // the generation for which the trainers are set up

  Observer* observer_ = nullptr;
  std::vector<Setting> settings_;  // before any callback, which a newcomer has yet to run
  std::size_t first_ = 0;          // the rounds of this `advance`
  std::size_t end_ = 0;
  std::size_t announced_ = 0;
  std::size_t handed_over_ = 0;
  bool stop_ = false;
  bool warned_ = false;
  bool warned_of_numbers_ = false;
  bool warned_of_categories_ = false;
  bool supervised_ = false;
};

}  // namespace treering
