#pragma once

// Prediction on a GPU, in plain types. cuda/ implements it, and absent/ stands in where there is no
// nvcc. Every result has the bits that the CPU gives.

#include <cstdint>
#include <memory>
#include <span>

#include "dataset/dataset.h"
#include "gpu/device_array.h"
#include "gpu/tuning.h"
#include "model/model.h"
#include "serve/host/prediction.h"
#include "serve/host/shap_plan.h"

namespace treering::gpu {

// Rows to predict for, and where their results go.
struct Batch {
  const Dataset& data;               // Dense rows must have all of the model's features.
  Scores<const float> base_margins;  // If they have data, they replace the model's.
  bool base_margins_on_device = false;
  float* out = nullptr;  // row by row
  bool out_on_device = false;
  std::size_t threads = 1;  // for copies on the host
};

// A model that stays on one GPU, with the buffers that its last batch needed. Threads may share it,
// and take turns.
class Predictor {
 public:
  virtual ~Predictor() = default;

  // Rows that are on this GPU are read in place. The results are complete when it returns.
  virtual void predict(const Batch& batch) = 0;
};

struct PredictorSetup {
  int device = 0;
  Tuning tuning;
  std::uint32_t features = 0;
  std::span<const float> base_margins;  // for each output
};

std::unique_ptr<Predictor> score_predictor(const PredictorSetup& setup, std::span<const Tree> trees,
                                           const OutputRule& rule);

// Its batches must have no base margins.
std::unique_ptr<Predictor> leaf_predictor(const PredictorSetup& setup, std::span<const Tree> trees);

std::unique_ptr<Predictor> shap_predictor(const PredictorSetup& setup, const shap::Plan& plan);

// As allocate_array, for float32. The memory comes from the library's pool, since the driver would
// take longer to map it than a small batch takes to predict.
DeviceArray allocate_results(int device, std::size_t rows, std::size_t width);

}  // namespace treering::gpu
