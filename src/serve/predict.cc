#include "serve/predict.h"

#include <algorithm>

#include "base/cores.h"
#include "base/device_values.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "base/system.h"
#include "base/text.h"
#include "dataset/tables/table_columns.h"
#include "dataset/views.h"
#include "gpu/backend.h"
#include "gpu/predictor.h"
#include "model/editing.h"
#include "serve/host/flat_forest.h"
#include "serve/host/predictor.h"
#include "serve/host/shap.h"

namespace treering {
namespace {

// Bounds the memory for margins and leaves, however many classes or trees there are.
constexpr std::size_t kValuesAtOnce = 1U << 20;
// On the CPU, a task is short so that threads get equal work and an interrupt is quick.
constexpr std::size_t kRowsAtOnce = 512;
constexpr std::size_t kFewestInBulk = 16;

bool picks_one_class(const Model& model, PredictionKind kind) {
  if (kind == PredictionKind::kValue) return model.objective == Objective::kSoftmax;
  return kind == PredictionKind::kClass &&
         (is_multiclass(model.objective) || (model.outputs_are_classes && model.outputs() > 1));
}

std::size_t width_of(const Model& model, PredictionKind kind, std::size_t trees) {
  // These limits are for one row, so that a model file's counts alone cannot exhaust memory.
  constexpr std::size_t kMaxContributions = 1U << 25;
  constexpr std::size_t kMaxInteractions = 1U << 28;
  const std::size_t line = model.schema.features + std::size_t{1};
  if (kind == PredictionKind::kLeaf) return trees;
  if (kind == PredictionKind::kContributions) {
    if (model.outputs() * line <= kMaxContributions) return model.outputs() * line;
    refuse(
        "the contributions of {} to {} are more than {} for each row; ask for the features' "
        "importance instead",
        count_of(model.schema.features, "feature"), count_of(model.outputs(), "output"),
        count_of(kMaxContributions, "value"));
  }
  if (kind != PredictionKind::kInteractions)
    return picks_one_class(model, kind) ? 1 : model.outputs();
  if (line * line > kMaxInteractions / model.outputs()) {
    refuse("the interactions of {} would not fit in memory; ask for contributions instead",
           count_of(model.schema.features, "feature"));
  }
  return model.outputs() * line * line;
}

OutputRule rule_of(const Model& model, PredictionKind kind) {
  return {
      .link = kind == PredictionKind::kMargin ? LinkFunction::kIdentity : link_of(model.objective),
      .picks_class = picks_one_class(model, kind),
      .binary = kind == PredictionKind::kClass,
      .middle = model.objective == Objective::kLogitRaw ? 0 : 0.5F};
}

shap::Plan plan_of(const Model& model, std::span<const Tree> trees, const PredictOptions& options) {
  return {trees,
          model.schema.features,
          model.outputs(),
          {options.kind == PredictionKind::kInteractions, options.approximate}};
}

}  // namespace

Range checked_rounds(const Model& model, Range rounds) {
  require_trained(model);
  const std::size_t end = rounds.end == 0 ? model.rounds() : rounds.end;
  if (rounds.begin > end || end > model.rounds()) {
    refuse("the range of rounds from {} to {} does not fit a model of {}", rounds.begin, end,
           count_of(model.rounds(), "round"));
  }
  return {rounds.begin, end};
}

struct ModelPredictor::Scratch {
  Predictor predictor;
  bool in_bulk = false;
  RowKeys::Block block;
  std::vector<float> margins;
  std::vector<float> values;
  std::vector<std::uint32_t> leaves;
};

ModelPredictor::ModelPredictor(const Model& model, const PredictOptions& options)
    : model_(model), kind_(options.kind) {
  const StandardFloatMode mode;
  const Range rounds = checked_rounds(model, options.rounds);
  trees_ = model.trees_of_rounds(rounds.begin, rounds.end);
  width_ = width_of(model, kind_, trees_.size());
  rule_ = rule_of(model, kind_);
  for (const float score : model.base_score)
    base_margins_.push_back(base_margin(model.objective, score));
  if (options.gpus.wanted) open_gpu(options);
  if (!on_gpu_ && is_explanation(kind_))
    explainer_ = std::make_unique<Explainer>(plan_of(model, trees_, options));
}

void ModelPredictor::open_gpu(const PredictOptions& options) {
  const gpu::Inventory found = gpu::find_gpus();
  if (found.gpus.empty()) {
    warning_ = fmt::format("{}, so the CPU takes over; the results are the same", found.problem);
    return;
  }
  gpu::check_wish({host_name(), options.gpus, found.gpus}, false);
  gpu_number_ = options.gpus.first.value_or(found.gpus[0].number);
  const gpu::PredictorSetup setup{gpu_number_, gpu::tuning_from_environment(),
                                  model_.schema.features, base_margins_};
  if (is_explanation(kind_)) {
    on_gpu_ = gpu::shap_predictor(setup, plan_of(model_, trees_, options));
  } else if (kind_ == PredictionKind::kLeaf) {
    on_gpu_ = gpu::leaf_predictor(setup, trees_);
  } else {
    on_gpu_ = gpu::score_predictor(setup, trees_, rule_);
  }
}

ModelPredictor::~ModelPredictor() = default;

std::size_t ModelPredictor::threads_for(const Dataset& data, std::int32_t nthread) const {
  // The fewest walks of a tree, and the fewest values copied to and from a GPU, that repay threads.
  constexpr std::size_t kWalksForThreads = 20'000;
  constexpr std::size_t kCopiesForThreads = 1U << 18;
  const std::size_t uploaded = on_gpu_ && !gpu_holding(data) ? model_.schema.features : 0;
  const bool is_large = on_gpu_ ? data.rows() * (uploaded + width_) >= kCopiesForThreads
                                : explainer_ || data.rows() * (trees() + 1) >= kWalksForThreads;
  if (!is_large) return 1;
  return nthread > 0 ? static_cast<std::size_t>(nthread) : usable_cores();
}

void ModelPredictor::check_fit(const Dataset& data) const {
  if (kind_ != PredictionKind::kLeaf) require_base_margins(data, model_.schema);
  if (!data.base_margins.empty() && data.base_margins.size() != data.rows() * model_.outputs()) {
    refuse("base_margin has {}, but there are {} and the model has {} for each",
           count_of(data.base_margins.size(), "value"), count_of(data.rows(), "row"),
           count_of(model_.outputs(), "output"));
  }
  for (const Piece& piece : data.pieces()) {
    if (piece.rows.count == 0 || piece.sparse() || piece.rows.width >= model_.schema.features)
      continue;
    refuse("the rows have {}, but the model has {}", count_of(piece.rows.width, "feature"),
           model_.schema.features);
  }
}

void ModelPredictor::predict_on_gpu(const Dataset& data, float* out) const {
  if (!on_gpu_) fail("the rows are on a GPU, but it cannot predict: {}", warning_);
  run_on_gpu(data, out, true, 1);
}

void ModelPredictor::run_on_gpu(const Dataset& data, float* out, bool out_on_gpu,
                                std::size_t threads) const {
  check_fit(data);
  if (data.rows() == 0 || width_ == 0) return;
  gpu::Batch batch{.data = data, .out = out, .out_on_device = out_on_gpu, .threads = threads};
  if (!data.base_margins.empty() && kind_ != PredictionKind::kLeaf) {
    const DeviceValues* const there = data.base_margins.on_device();
    batch.base_margins_on_device = there != nullptr && there->device() == gpu_number_;
    batch.base_margins = {batch.base_margins_on_device ? there->values() : data.base_margins.data(),
                          data.rows(), model_.outputs(), data.rows()};
  }
  on_gpu_->predict(batch);
}

void ModelPredictor::predict(const Dataset& data, std::span<float> out, std::size_t threads) const {
  if (on_gpu_) return run_on_gpu(data, out.data(), false, threads);
  check_fit(data);
  ThreadPool pool(threads);
  const bool given = !data.base_margins.empty();
  const Scores<const float> all{data.base_margins.data(), data.rows(), model_.outputs(),
                                data.rows()};
  std::vector<Scratch> scratch(pool.size(), make_scratch(data.rows(), pool.size()));
  pool.run_ranges(data.rows(), rows_at_once(), [&](Range range, std::size_t thread) {
    data.for_each_run(range, [&](const Rows& rows, std::size_t first, std::uint64_t /*global*/) {
      predict_some(rows, out.subspan(first * width_, rows.count * width_),
                   given ? all.slice(first, rows.count) : Scores<const float>{}, scratch[thread]);
    });
  });
}

void ModelPredictor::transform_margins(const SharedValues& margins, std::span<float> out,
                                       std::size_t threads) const {
  const std::size_t outputs = model_.outputs();
  const std::size_t rows = margins.size() / outputs;
  const Scores<const float> all{margins.data(), rows, outputs, rows};
  ThreadPool(threads).run_ranges(rows, rows_at_once(), [&](Range range, std::size_t /*thread*/) {
    std::vector<float> scores(range.size() * outputs);
    rule_.apply(all.slice(range.begin, range.size()),
                {scores.data(), range.size(), outputs, range.size()}, &out[range.begin * width_]);
  });
}

ModelPredictor::Scratch ModelPredictor::make_scratch(std::size_t rows, std::size_t threads) const {
  // Flattening runs on one thread. For each node, it costs what it saves in this many tree walks.
  constexpr std::size_t kWalksPerNode = 2;
  const std::size_t seen = rows_seen_ += rows;
  std::size_t nodes = 0;
  for (std::size_t i = 0; rows >= kFewestInBulk && i < trees_.size(); ++i)
    nodes += trees_[i].nodes.size();
  return {Predictor(model_.schema.features),
          nodes > 0 && seen * trees_.size() >= kWalksPerNode * nodes * threads};
}

std::size_t ModelPredictor::rows_at_once() const {
  if (explainer_) return Explainer::kRowsTogether;
  return std::min(kRowsAtOnce, divide_up(kValuesAtOnce, std::max(width_, model_.outputs())));
}

void ModelPredictor::predict_some(const Rows& rows, std::span<float> out,
                                  Scores<const float> base_margins, Scratch& scratch) const {
  if (out.empty()) return;
  if (kind_ == PredictionKind::kLeaf) return write_leaves(rows, out, scratch);
  scratch.margins.resize(rows.count * model_.outputs());
  const Scores<float> margins{scratch.margins.data(), rows.count, model_.outputs(), rows.count};
  for (std::size_t k = 0; k < margins.outputs; ++k) {
    if (base_margins.data == nullptr) {
      std::fill_n(margins.output(k), rows.count, base_margins_[k]);
    } else {
      std::copy_n(base_margins.output(k), rows.count, margins.output(k));
    }
  }
  if (explainer_) return explainer_->explain(rows, margins.view(), out);
  if (scratch.in_bulk) std::call_once(flattened_, [&] { flat_ = FlatForest::make(trees_); });
  if (scratch.in_bulk && flat_ && flat_->suits(rows)) {
    flat_->add_trees(rows, margins, scratch.block);
  } else {
    scratch.predictor.add_trees(trees_, rows, margins);
  }
  scratch.values.resize(scratch.margins.size());
  rule_.apply(margins.view(), {scratch.values.data(), rows.count, margins.outputs, rows.count},
              out.data());
}

void ModelPredictor::write_leaves(const Rows& rows, std::span<float> out, Scratch& scratch) const {
  scratch.leaves.resize(out.size());
  scratch.predictor.find_leaves(trees_, rows, scratch.leaves);
  std::ranges::transform(scratch.leaves, out.begin(),
                         [](std::uint32_t leaf) { return static_cast<float>(leaf); });
}

}  // namespace treering
