#include "learn/trainer.h"

#include <cmath>

#include "base/float_mode.h"
#include "base/phrase.h"
#include "base/text.h"
#include "binning/bin_cache.h"
#include "binning/column_sorter.h"
#include "collective/agree.h"
#include "dataset/spill.h"
#include "learn/objectives/base_score.h"
#include "learn/objectives/labels.h"
#include "learn/objectives/queries.h"
#include "learn/objectives/spreads.h"
#include "learn/params/given_params.h"
#include "learn/tree/grower.h"
#include "learn/tree/node_rule.h"
#include "learn/tree/random_draws.h"

namespace treering {

namespace {

// A round grows one tree for each output before any gets its second. A model lists them by output.
std::size_t place_in_round(std::size_t grown, std::size_t outputs, std::size_t trees) {
  return grown % outputs * (trees / outputs) + grown / outputs;
}

}  // namespace

void describe_training(Model& model, const Params& params, Schema schema,
                       std::vector<float> base_score) {
  model.schema = std::move(schema);
  model.objective = params.objective;
  model.base_score = std::move(base_score);
  model.parallel_trees = params.num_parallel_tree;
  model.outputs_are_classes = params.has_classes();
  model.objective_settings = params.objective_settings();
}

Trainer::Trainer(Params params, TrainerOptions options, TrainingData data,
                 std::unique_ptr<DeviceFactory> factory, ThreadPool& pool)
    : params_(std::move(params)),
      options_(std::move(options)),
      first_params_(params_.shared_settings()),
      data_(std::move(data)),
      factory_(std::move(factory)),
      pool_(pool) {}

void Trainer::restore(TrainingPlan plan) {
  if (!plan_) plan_ = std::move(plan);
}

void Trainer::restore(std::vector<RoundRecord> records, std::vector<std::string> custom_names) {
  if (custom_names_.empty()) custom_names_ = std::move(custom_names);
  if (records.size() > records_.size()) records_ = std::move(records);
}

bool Trainer::set_params(Params params) {
  const auto fixed = [](const Params& p) {
    return std::tie(p.objective, p.num_class, p.num_target, p.base_score, p.quantile_alpha,
                    p.max_bin, p.ndcg_exp_gain);
  };
  if (fixed(params) != fixed(params_) ||
      params.metrics_or_default() != params_.metrics_or_default()) {
    refuse(
        "the objective, the metrics, base_score and max_bin cannot change during a training\n  "
        "next: start another from this one's model");
  }
  const auto sizes = [](const Params& p) {
    return std::tuple(p.subsample < 1, p.max_depth, p.max_leaves, p.grow_policy,
                      p.max_cached_hist_node, p.max_cat_to_onehot, p.max_cat_threshold,
                      p.monotone_constraints, p.interaction_constraints);
  };
  const bool unsuited = sizes(params) != sizes(params_);
  params_ = std::move(params);
  changed_params_ = params_.shared_settings();
  std::erase_if(changed_params_, [this](const Setting& setting) {
    return std::ranges::count(first_params_, setting) > 0;
  });
  return unsuited;
}

void Trainer::drop_rows() {
  device_.reset();
  factory_->drop_rows();
  in_margins_.reset();
  objective_calls_.forget_rows();
  for (Dataset& set : data_.sets) {
    const std::string name = set.name;
    set = {};
    set.name = name;
  }
}

void Trainer::take_rows(TrainingData data) {
  drop_rows();
  data_ = std::move(data);
  rows_have_moved_ = has_start_margins_ = false;
}

// Where memory is short, the values go to a file, so that the old bins make way for the new.
std::vector<Piece> Trainer::values_of_device() {
  const MemoryBudget& memory = options_.memory;
  const double bytes = row_shape_.bytes * static_cast<double>(data_.sets[0].rows());
  const bool is_short = !memory.has_room_for(static_cast<std::uint64_t>(bytes));
  SharedSpill spill(memory, 1);
  std::vector<Piece> values;
  for (HostBins& bins : device_->training_bins()) {
    const bool is_paged = bins.load != nullptr;
    Dataset rows;
    rows.add(values_of_bins(is_paged ? bins.load() : std::move(bins), plan().layout,
                            schema().features, row_shape_.sparse));
    std::optional<Piece> copy;
    if (is_paged || is_short) copy = spill.write(rows, schema().features, 0);
    values.push_back(copy.value_or(rows.pieces()[0]));
  }
  return values;
}

void Trainer::move_rows(std::vector<SetChange> changes) {
  if (device_) data_.sets[0] = with_values(data_.sets[0], values_of_device());
  device_.reset();
  std::vector<Dataset> sets;
  for (std::size_t set = 0; set < changes.size(); ++set) {
    std::vector<Dataset>& parts = changes[set].gained;
    for (Dataset& part : parts) {
      if (has_start_margins_) options_.add_start_model(*options_.start, data_.schema, part, pool_);
    }
    for (const Stretch& stretch : changes[set].kept)
      parts.push_back(rows_in(data_.sets[set], stretch));
    sets.push_back(join_parts(data_.sets[set], std::move(parts)));
    check_row_count(sets.back().rows());
  }
  drop_rows();
  data_.sets = std::move(sets);
  rows_have_moved_ = true;
}

void Trainer::synchronise(Group& group) {
  const StandardFloatMode mode;
  recall_or_compute(group, plan_, [&] { return make_plan(group); });
  catch_up(group);
  // This check ensures that no earlier failure can silently lose rows.
  const auto rows =
      group.allreduce_value<std::uint64_t>(data_.sets[0].rows(), sum_of<std::uint64_t>());
  if (rows != training_rows())
    fail("the workers hold {} of the job's {} rows", rows, training_rows());
  query_scale_ = scale_of_queries(params_, data_.sets[0], group);
  const DistributedSet set{group, data_.sets[0], plan().totals[0], pool_};
  label_spreads_ = spreads_of_labels(set, params_, plan().base_score);
  smallest_gain_ = find_smallest_gain(set, params_, plan().base_score);
  if (!device_) make_device();
  agreed_budget_ = agree_on_budget(group, own_budget_);
  scoring().locate_rows(group, device_->scored_sets(), agreed_budget_.kept_bytes);
}

void Trainer::make_device() {
  const BinLayout& layout = plan().layout;
  constraints_.emplace(params_, data_.schema, layout);
  if (data_.sets[0].rows() > 0) row_shape_ = shape_of_rows(data_.sets[0]);
  if (options_.start && !std::exchange(has_start_margins_, true)) {
    for (Dataset& set : data_.sets)
      options_.add_start_model(*options_.start, data_.schema, set, pool_);
  }
  own_budget_ = factory_->histogram_budget(data_, layout, outputs());
  device_ = factory_->make_device({data_, layout, params_, outputs(),
                                   histogram_limits(params_, layout, training_rows(), own_budget_),
                                   constraints_->directions(), plan().totals, first_scored_set(),
                                   own_budget_, options_.timeline, rows_have_moved_});
  data_.sets[0].drop_values();
}

void Trainer::check_start(std::size_t outputs) const {
  const Model& start = *options_.start;
  if (outputs != start.outputs() || data_.schema.features < start.schema.features) {
    refuse(
        "the model has {} and {}, but this training has {} and {}; give it the same kind of data "
        "and objective",
        count_of(start.schema.features, "feature"), count_of(start.outputs(), "output"),
        data_.schema.features, outputs);
  }
  check_objective_fits(start, params_.objective);
}

std::vector<float> Trainer::find_base_score(Group& group) const {
  const StandardFloatMode mode;
  return find_base_score(group, sum_up(group, data_.sets[0], pool_));
}

std::vector<float> Trainer::find_base_score(Group& group, const SetTotals& totals) const {
  return options_.start ? options_.start->base_score
                        : fit_base_score(group, params_, data_, totals, pool_);
}

TrainingPlan Trainer::make_plan(Group& group) const {
  TrainingPlan plan;
  for (const Dataset& set : data_.sets) plan.totals.push_back(sum_up(group, set, pool_));
  const std::size_t outputs = count_outputs(group, params_, data_);
  if (options_.start) check_start(outputs);
  check_shapes(group, params_, data_, outputs);
  plan.base_score = find_base_score(group, plan.totals[0]);
  const auto find = [&] {
    return make_bin_layout(group, *factory_->make_sorter(data_, plan.totals[0].weight_scale),
                           data_.schema, plan.totals[0].rows, params_.max_bin);
  };
  plan.layout = options_.bins ? options_.bins->layout(group, params_.max_bin, find) : find();
  return plan;
}

void Trainer::catch_up(Group& group) {
  const std::vector<std::size_t> held = group.allgather_values(records_.size());
  const auto [behind, ahead] = std::ranges::minmax_element(held);
  const auto source = static_cast<std::size_t>(ahead - held.begin());
  std::vector<RoundRecord> missed;
  if (group.rank() == source) {
    missed.assign(records_.begin() + static_cast<std::ptrdiff_t>(*behind), records_.end());
  }
  group.broadcast_value(missed, source);
  if (options_.metric.score) group.broadcast_value(custom_names_, source);
  while (records_.size() < *ahead) records_.push_back(std::move(missed[records_.size() - *behind]));
}

void Trainer::build_margins(std::size_t rounds) {
  const StandardFloatMode mode;
  // Subtracting the trees of a dropped round would not give the old bits back.
  if (!in_margins_ || (in_margins_->rounds == records_.size() && in_margins_->trees > 0)) {
    std::vector<float> margins = plan().base_score;
    for (float& margin : margins) margin = base_margin(params_.objective, margin);
    device_->reset_margins(margins);
    in_margins_.emplace(Progress{});
  }
  for (auto& [round, grown] = *in_margins_; round < rounds; ++round, grown = 0) {
    const std::vector<Tree>& trees = records_[round].trees;
    for (; grown < trees.size(); ++grown)
      replay_tree(trees[place_in_round(grown, outputs(), trees.size())], *device_);
  }
}

// The margins must be those before that round.
const CustomGradients& Trainer::custom_gradients(std::size_t round) {
  return objective_calls_.once(round, data_.sets[0], pool_, [&] {
    if (data_.sets[0].rows() == 0) return CustomGradients{};
    return options_.objective(device_->training_margins(), outputs());
  });
}

void Trainer::repeat_objective(std::size_t round) {
  if (!params_.custom_objective || round < objective_calls_.rounds()) return;
  const StandardFloatMode mode;
  build_margins(round);
  custom_gradients(round);
}

std::optional<bool> Trainer::repeats_gradients(Group& group, std::size_t round) {
  if (!params_.custom_objective) return true;
  repeat_objective(round);
  const std::uint64_t sum = objective_calls_.checksum(group, round);
  const std::uint64_t recorded = records_[round].gradient_checksum.value_or(0);
  return recorded == 0 ? std::nullopt : std::optional(sum == recorded);
}

void Trainer::check_gradients(Group& group) const {
  if (!params_.custom_objective) return;
  const std::optional<std::size_t> round = objective_calls_.first_difference(group, records_);
  if (!round) return;
  refuse(
      "the custom objective gave other gradients for round {} than it gave before a worker was "
      "lost\n  next: have it depend only on its arguments and on its own earlier calls in this "
      "training, and seed its random numbers",
      first_round() + *round);
}

std::optional<SharedValues> Trainer::training_margins() {
  const bool is_current =
      in_margins_ && in_margins_->rounds == records_.size() && in_margins_->trees == 0;
  if (!is_current || data_.sets[0].rows() == 0) return std::nullopt;
  return device_->training_margins();
}

// A device's sums may be garbage if a peer gave up on the call. Such a peer never joins the sum of
// scores, so no result of a round, not even an error, is trusted until that sum completes.
void Trainer::boost(Group& group) {
  const StandardFloatMode mode;
  rebuild_margins();
  RoundRequest request{next_round(), constraints_.value(),      {},
                       {},           in_margins_.value().trees, smallest_gain_};
  RoundGrower* const grower = device_->round_grower(agreed_budget_, group);
  if (grower != nullptr && !params_.custom_objective) {
    request.inputs = gradient_inputs(group);
  } else {
    request.largest = start_round(group);
  }
  RoundRecord record{.changed_params = changed_params_};
  if (params_.custom_objective)
    record.gradient_checksum = objective_calls_.checksum(group, records_.size());
  try {
    record.trees =
        grower != nullptr ? accept(grower->grow(request)) : grow_trees(request.largest, group);
  } catch (const InputError&) {
    scoring().abandon(group);
    throw;
  }
  enter(options_.timeline, Phase::kMetrics);
  record.scores = scoring().built_in(group, device_->scored_sets());
  for (const double score :
       scoring().custom(group, device_->scored_sets(), options_.metric, custom_names_))
    record.scores.push_back(score);
  records_.push_back(std::move(record));
  objective_calls_.release();
  in_margins_ = Progress{records_.size()};
}

// Collective. Computes what the device needs for one round of a built-in objective.
GradientInputs Trainer::gradient_inputs(Group& group) const {
  if (query_scale_ == 0) {
    refuse(
        "{} needs queries\n  next: give the matrix group or qid; in a file, a group column, or "
        "qid: in libsvm",
        name_of(params_.objective));
  }
  return {spreads_of_round(group, params_, label_spreads_, *device_, plan().totals[0]),
          query_scale_, random_key(params_.seed, next_round(), Purpose::kPairs)};
}

// Collective. Has the device compute a round's gradients, or hands it those of a custom objective.
// Returns the same maxima as `Device::compute_gradients`.
std::vector<GradientPair> Trainer::start_round(Group& group) {
  if (!params_.custom_objective) return device_->compute_gradients(gradient_inputs(group), group);
  std::vector<GradientPair> largest(outputs());
  const CustomGradients& given = custom_gradients(records_.size());
  if (data_.sets[0].rows() > 0) largest = device_->take_gradients(given);
  group.allreduce(largest, max_of<float>());
  return largest;
}

void Trainer::require_finite(std::span<const GradientPair> largest) const {
  for (const auto [gradient, hessian] : largest) {
    if (std::isfinite(gradient) && std::isfinite(hessian)) continue;
    refuse("a gradient is not finite in round {}\n  next: {}", next_round(),
           params_.custom_objective ? "have the objective return finite numbers"
                                    : "scale the labels and weights down, or lower eta");
  }
}

std::vector<Tree> Trainer::accept(GrownRound round) const {
  require_finite(round.largest);
  std::vector<Tree> trees(round.trees.size());
  for (std::size_t grown = 0; grown < trees.size(); ++grown) {
    refuse_overflow(round.trees[grown], next_round());
    trees[place_in_round(grown, round.largest.size(), trees.size())] =
        std::move(round.trees[grown]);
  }
  return trees;
}

std::vector<Tree> Trainer::grow_trees(std::span<const GradientPair> largest, Group& group) {
  require_finite(largest);
  const std::size_t round = next_round();
  std::vector<GradientScale> scales;
  for (const auto [gradient, hessian] : largest) {
    scales.push_back({fixed_point_scale(gradient, training_rows()),
                      fixed_point_scale(hessian, training_rows())});
  }
  std::vector<Tree> trees(scales.size() * params_.num_parallel_tree);
  std::size_t& grown = in_margins_.value().trees;
  for (std::size_t parallel = 0; parallel < params_.num_parallel_tree; ++parallel) {
    const std::vector<GradientSum> totals = device_->sum_gradients(
        {key_of_rows(params_.seed, round, parallel), params_.subsample}, scales, group);
    for (std::uint32_t output = 0; output < scales.size(); ++output, ++grown) {
      trees[place_in_round(grown, scales.size(), trees.size())] =
          grow_tree({params_, constraints_.value(), plan().layout, round, output, grown,
                     scales[output], totals[output], options_.timeline,
                     histogram_limits(params_, plan().layout, training_rows(), agreed_budget_),
                     smallest_gain_},
                    *device_, group);
    }
  }
  return trees;
}

Scoring Trainer::scoring() const {
  return {params_, data_.sets, plan().totals, first_scored_set(), outputs()};
}

}  // namespace treering
