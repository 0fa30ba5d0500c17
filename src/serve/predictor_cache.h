#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "serve/predict.h"

namespace treering {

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

}  // namespace treering
