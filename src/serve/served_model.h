#pragma once

// Prediction for tables, as Python and the C++ library offer it.

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "gpu/device_array.h"
#include "serve/margin_cache.h"
#include "serve/predict.h"

namespace treering {

struct PredictionRequest {
  PredictOptions options;
  Naming naming = Naming::kNeededNames;
  std::int32_t nthread = 0;  // 0 or less for all cores
  bool stay_on_gpu = false;  // Values that were computed from rows on a GPU are left there.
};

struct PredictionResult {
  std::size_t width = 0;  // the values in each row
  std::optional<gpu::DeviceArray> on_gpu;
  std::string device_warning;  // why the CPU took over from a GPU, if it did
  std::string rows_warning;    // counts the categories that the model does not know, if any
};

// Keeps one model's last few predictors, so that the trees are flattened or copied to a GPU only
// once for a stream of batches. Threads may share it. It must be replaced when the model changes.
class PredictorCache {
 public:
  std::shared_ptr<const ModelPredictor> get(const Model& model, const PredictOptions& options);

 private:
  struct Entry {
    PredictOptions options;
    std::shared_ptr<const ModelPredictor> predictor;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;  // most recently used first
};

// A model that does not change, and the caches that make its predictions fast. Copies share all
// three, and threads may use them at once.
struct ServedModel {
  // Returns memory for so many values, which are written row by row.
  using Allocate = std::function<std::span<float>(std::size_t count)>;

  // Calls `allocate` unless the values stay on a GPU.
  PredictionResult predict(const Table& table, PredictionRequest request,
                           const Allocate& allocate) const;

  std::shared_ptr<const Model> model;
  std::shared_ptr<PredictorCache> predictors = std::make_shared<PredictorCache>();
  std::shared_ptr<MarginCache> margins = std::make_shared<MarginCache>();
};

// Rows that are on a GPU are read there, unless device=cpu was asked for.
GpuRequest gpus_for(const Table& table, const GpuRequest& request);

}  // namespace treering
