#include "treering/booster.h"

#include <array>

#include "base/log.h"
#include "gpu/device_guard.h"
#include "model/editing.h"
#include "model/importance.h"
#include "model/model_file.h"
#include "serve/served_model.h"

namespace treering {

Booster::Booster(std::shared_ptr<const Model> model) : Booster(ServedModel{std::move(model)}) {}
Booster::Booster(const ServedModel& served)
    : model_(served.model), served_(std::make_shared<ServedModel>(served)) {}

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
  const PredictionRequest request{
      .options = {.kind = kind,
                  .rounds = {options.first_round, options.end_round},
                  .gpus = device.gpus},
      .nthread = static_cast<std::int32_t>(std::min<std::size_t>(options.threads, INT32_MAX))};
  std::vector<float> values;
  const PredictionResult result = served_->predict(rows.table(), request, [&](std::size_t count) {
    values.resize(count);
    return std::span(values);
  });
  if (!result.device_warning.empty()) log_notice("warning: " + result.device_warning);
  if (!result.rows_warning.empty()) log_notice(result.rows_warning);
  return values;
}

std::vector<float> Booster::importance(std::string_view kind) const {
  std::vector<float> values(features());
  for (const auto& [feature, value] : feature_importance(model_->trees, importance_named(kind)))
    values[feature] = value;
  return values;
}

}  // namespace treering
