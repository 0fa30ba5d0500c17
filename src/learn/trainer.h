#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/memory_budget.h"
#include "base/threads.h"
#include "collective/group.h"
#include "dataset/row_moves.h"
#include "learn/device.h"
#include "learn/metrics/scoring.h"
#include "learn/objective_calls.h"
#include "learn/params/params.h"
#include "learn/round_record.h"
#include "learn/timeline.h"
#include "learn/tree/constraints.h"

namespace treering {

class KeptBins;

struct TrainerOptions {
  bool score_training_set = true;
  std::shared_ptr<const Model> start;  // if set, training continues from this model
  CustomObjective objective;           // used if `Params::custom_objective` is set
  CustomMetric metric;
  Timeline* timeline = nullptr;    // if any, it records the steps of each round
  std::shared_ptr<KeptBins> bins;  // if any, it may have the cuts from an earlier training
  std::function<decltype(add_model)> add_start_model = add_model;
  MemoryBudget memory;
};

// Sets every field that a model keeps of its training, apart from the trees.
void describe_training(Model& model, const Params& params, Schema schema,
                       std::vector<float> base_score);

// Grows the trees of one round at a time, on any device and any number of workers. It outlives
// Groups: after a failure, call `synchronise` with the next generation's, and continue.
class Trainer {
 public:
  Trainer(Params params, TrainerOptions options, TrainingData data,
          std::unique_ptr<DeviceFactory> factory, ThreadPool& pool);
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  // Restores the progress of an earlier run on the same data. Any rank may call these, before
  // `synchronise`. A trainer keeps a plan that it has, and a new one is made if no rank has any.
  void restore(TrainingPlan plan);
  void restore(std::vector<RoundRecord> records, std::vector<std::string> custom_names);

  // Collective. Returns the base score that a new plan would get, ignoring any restored plan.
  std::vector<float> find_base_score(Group& group) const;

  // All ranks call this between rounds. It refuses a change that would invalidate the plan. Returns
  // true if the device must be made again, so that `take_rows` and `synchronise` must follow.
  bool set_params(Params params);

  // When the rows are resharded, these free the old shard and take the new. `synchronise` follows.
  void drop_rows();
  void take_rows(TrainingData data);

  // Keeps some of each set's rows, and adds others. `synchronise` follows.
  struct SetChange {
    Stretches kept;
    std::vector<Dataset> gained;  // each is one stretch
  };
  void move_rows(std::vector<SetChange> changes);

  // Collective. Brings all ranks to the longest run of records that any of them holds.
  void catch_up(Group& group);

  // Collective. Does that, and makes all else ready for the group's next round.
  void synchronise(Group& group);

  // Adds the recorded trees that the margins lack. `boost` does so too, but this can take long, and
  // peers should not wait for it inside a round.
  void rebuild_margins() { build_margins(records_.size()); }

  // For a recorded round that this worker did not train. Calls a custom objective as that round
  // did, so that one with state of its own goes on as it would have.
  void repeat_objective(std::size_t round);

  // Collective. Does that, and returns whether the gradients are those of the round's record, or
  // nothing if that cannot be told.
  std::optional<bool> repeats_gradients(Group& group, std::size_t round);

  // The margins must not have those rounds yet.
  void drop_rounds_from(std::size_t round) { records_.resize(round); }

  // Collective. Refuses a custom objective that gave other gradients in those calls.
  void check_gradients(Group& group) const;

  // Collective. Adds one record.
  void boost(Group& group);

  // The training set's margins, output by output, if the device has exactly the recorded rounds.
  std::optional<SharedValues> training_margins();

  const Params& params() const { return params_; }
  bool has_plan() const { return plan_.has_value(); }
  const TrainingPlan& plan() const { return plan_.value(); }
  std::span<const RoundRecord> records() const { return records_; }
  // The parameters that decide the model, as they were at first, and those that differ now.
  const std::vector<Setting>& first_params() const { return first_params_; }
  const std::vector<Setting>& changed_params() const { return changed_params_; }
  const std::vector<std::string>& custom_names() const { return custom_names_; }
  std::size_t scored_sets() const { return data_.sets.size() - first_scored_set(); }
  const TrainingData& data() const { return data_; }
  RowShape row_shape() const { return row_shape_; }  // of the latest training rows that it had
  std::uint64_t most_rows_on_device() const { return device_->most_rows(); }
  ThreadPool& pool() const { return pool_; }
  const Model* start() const { return options_.start.get(); }
  const Schema& schema() const { return data_.schema; }
  // The number, in the model, of the first record's round.
  std::size_t first_round() const { return options_.start ? options_.start->rounds() : 0; }
  std::uint64_t training_rows() const { return plan_.value().totals[0].rows; }

 private:
  TrainingPlan make_plan(Group& group) const;
  std::vector<float> find_base_score(Group& group, const SetTotals& totals) const;
  void check_start(std::size_t outputs) const;
  void make_device();
  std::vector<Piece> values_of_device();
  void build_margins(std::size_t rounds);
  const CustomGradients& custom_gradients(std::size_t round);
  GradientInputs gradient_inputs(Group& group) const;
  std::vector<GradientPair> start_round(Group& group);
  void require_finite(std::span<const GradientPair> largest) const;
  std::vector<Tree> accept(GrownRound round) const;
  std::vector<Tree> grow_trees(std::span<const GradientPair> largest, Group& group);
  Scoring scoring() const;

  std::size_t outputs() const { return plan().base_score.size(); }
  std::size_t next_round() const { return first_round() + records_.size(); }
  std::size_t first_scored_set() const { return options_.score_training_set ? 0 : 1; }

  Params params_;
  TrainerOptions options_;
  std::vector<Setting> first_params_;
  std::vector<Setting> changed_params_;
  TrainingData data_;
  RowShape row_shape_;
  bool rows_have_moved_ = false;
  bool has_start_margins_ = false;  // the start model is in the sets' base margins
  std::unique_ptr<DeviceFactory> factory_;
  ThreadPool& pool_;

  std::optional<TrainingPlan> plan_;
  std::optional<Constraints> constraints_;
  std::unique_ptr<Device> device_;
  double query_scale_ = 1;
  std::vector<Spread> label_spreads_;
  double smallest_gain_ = 0;
  HistogramBudget own_budget_;     // the one that the device was made with
  HistogramBudget agreed_budget_;  // of this generation's ranks
  std::vector<RoundRecord> records_;
  std::vector<std::string> custom_names_;
  ObjectiveCalls objective_calls_;

  // What the margins hold: whole rounds, and the next one's first trees in the order of growth.
  struct Progress {
    std::size_t rounds = 0;
    std::size_t trees = 0;
  };
  std::optional<Progress> in_margins_;  // nothing before they are first set
};

}  // namespace treering
