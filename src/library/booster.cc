#include "treering/booster.h"

#include <array>

#include "base/cores.h"
#include "base/log.h"
#include "base/system.h"
#include "dataset/tables/table.h"
#include "gpu/device_guard.h"
#include "model/editing.h"
#include "model/importance.h"
#include "model/model_file.h"
#include "serve/explanation_order.h"
#include "serve/matched_rows.h"
#include "serve/predictor_cache.h"

namespace treering {

Booster::Booster(std::shared_ptr<const Model> model)
    : model_(std::move(model)), predictors_(std::make_shared<PredictorCache>()) {}

Booster Booster::load(const std::string& path) {
  return Booster(std::make_shared<Model>(load_model(path)));
}
Booster Booster::from_bytes(std::string_view bytes) {
  return Booster(std::make_shared<Model>(model_from_bytes(bytes)));
}
void Booster::save(const std::string& path) const { save_model(*model_, path); }
std::string Booster::to_json() const { return treering::to_json(*model_); }

std::size_t Booster::rounds() const { return model_->rounds(); }
std::size_t Booster::features() const { return model_->schema.features; }
std::size_t Booster::outputs() const { return model_->outputs(); }
std::map<std::string, std::string> Booster::attributes() const { return attributes_of(*model_); }

std::vector<float> Booster::predict(const Matrix& rows, const Predicting& options) const {
  const gpu::DeviceGuard guard;
  constexpr std::array kKinds = {PredictionKind::kValue, PredictionKind::kMargin,
                                 PredictionKind::kLeaf, PredictionKind::kContributions};
  Params device;
  device.set("device", options.device);
  const PredictionKind kind = kKinds.at(static_cast<std::size_t>(options.what));
  const auto predictor = predictors_->get(
      *model_,
      {.kind = kind, .rounds = {options.first_round, options.end_round}, .gpus = device.gpus});
  if (!predictor->warning().empty()) log_notice("warning: " + predictor->warning());
  const MatchedRows matched = match_rows(rows.table(), *model_, Naming::kNeededNames);
  if (!matched.warning.empty()) log_notice(matched.warning);
  const ExplanationOrder order(*model_, kind, rows.table(), Naming::kNeededNames);
  std::vector<float> values(rows.rows() * order.width(predictor->width()));
  predictor->predict(matched.data, values, options.threads > 0 ? options.threads : usable_cores());
  order.rearrange(values);
  return values;
}

std::vector<float> Booster::importance(std::string_view kind) const {
  std::vector<float> values(features());
  for (const auto& [feature, value] : feature_importance(model_->trees, importance_named(kind)))
    values[feature] = value;
  return values;
}

}  // namespace treering
