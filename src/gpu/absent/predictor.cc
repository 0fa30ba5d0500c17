#include "gpu/predictor.h"

#include "gpu/backend.h"

namespace treering::gpu {

std::unique_ptr<Predictor> score_predictor(const PredictorSetup& /*setup*/,
                                           std::span<const Tree> /*trees*/,
                                           const OutputRule& /*rule*/) {
  throw Error(find_gpus().problem);
}

std::unique_ptr<Predictor> leaf_predictor(const PredictorSetup& /*setup*/,
                                          std::span<const Tree> /*trees*/) {
  throw Error(find_gpus().problem);
}

std::unique_ptr<Predictor> shap_predictor(const PredictorSetup& /*setup*/,
                                          const shap::Plan& /*plan*/) {
  throw Error(find_gpus().problem);
}

DeviceArray allocate_results(int /*device*/, std::size_t /*rows*/, std::size_t /*width*/) {
  throw Error(find_gpus().problem);
}

}  // namespace treering::gpu
