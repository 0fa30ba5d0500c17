#include "serve/served_model.h"

#include <algorithm>
#include <tuple>

#include "dataset/categories/table_categories.h"
#include "dataset/views.h"
#include "gpu/predictor.h"
#include "model/tree_walk.h"
#include "serve/explanation_order.h"

namespace treering {
namespace {

// Three entries let a caller alternate between values, margins and contributions.
constexpr std::size_t kMostKept = 3;

auto key_of(const PredictOptions& options) {
  return std::tie(options.kind, options.rounds.begin, options.rounds.end, options.approximate,
                  options.gpus.wanted, options.gpus.count, options.gpus.first);
}

}  // namespace

std::shared_ptr<const ModelPredictor> PredictorCache::get(const Model& model,
                                                          const PredictOptions& options) {
  // The CPU's SHAP tables are not cached: they are larger than the model, and quick to rebuild.
  if (is_explanation(options.kind) && !options.gpus.wanted)
    return std::make_shared<const ModelPredictor>(model, options);
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return key_of(entry.options) == key_of(options); });
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
  } else {
    if (entries_.size() == kMostKept) entries_.pop_back();
    entries_.push_front({options, std::make_shared<const ModelPredictor>(model, options)});
  }
  return entries_.front().predictor;
}

GpuRequest gpus_for(const Table& table, const GpuRequest& request) {
  const std::optional<int> holder = gpu_holding(table.values());
  return holder && !request.ruled_out ? GpuRequest{.wanted = true, .first = holder} : request;
}

PredictionResult ServedModel::predict(const Table& table, PredictionRequest request,
                                      const Allocate& allocate) const {
  PredictOptions& options = request.options;
  options.rounds = checked_rounds(*model, options.rounds);
  options.gpus = gpus_for(table, options.gpus);

  constexpr std::string_view kData = "the data";
  UnknownCategories unknown;
  const Dataset data = table.values_for(model->schema, request.naming, &unknown);
  unknown.check_types(model->schema, kData);
  require_declared_codes(table, model->schema, request.naming, splits_on(*model));
  PredictionResult result{.rows_warning = unknown.warning(model->schema, kData)};

  const MarginCache::Query query{*model, options.rounds.end, table, model->schema, request.naming};
  const bool from_margins = options.kind != PredictionKind::kLeaf && !is_explanation(options.kind);
  if (from_margins && options.rounds.begin == 0 && !request.stay_on_gpu &&
      margins->note_request(query)) {
    const SharedValues sums = margins->margins(query, data, options.gpus, request.nthread);
    const ModelPredictor no_trees(*model, {options.kind, {query.rounds, query.rounds}});
    result.width = no_trees.width();
    no_trees.transform_margins(sums, allocate(data.rows() * result.width),
                               no_trees.threads_for(data, request.nthread));
    return result;
  }

  const auto predictor = predictors->get(*model, options);
  const ExplanationOrder order(*model, options.kind, table, request.naming);
  result.width = order.width(predictor->width());
  result.device_warning = predictor->warning();
  margins->count_walks(predictor->trees());
  const std::optional<int> holder = gpu_holding(table.values());
  if (request.stay_on_gpu && holder && predictor->on_gpu()) {
    result.on_gpu = gpu::allocate_results(*holder, data.rows(), result.width);
    predictor->predict_on_gpu(data, static_cast<float*>(result.on_gpu->data));
    return result;
  }
  const std::span<float> values = allocate(data.rows() * result.width);
  predictor->predict(data, values, predictor->threads_for(data, request.nthread));
  order.rearrange(values);
  return result;
}

}  // namespace treering
