#pragma once

// The entry point for every kind of prediction, on the CPU or a GPU. A row's result has the same
// bits for any number of threads, any device, and any batch that the row is in.

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "base/threads.h"
#include "dataset/dataset.h"
#include "learn/params/params.h"
#include "model/model.h"
#include "serve/host/prediction.h"

namespace treering {

class Explainer;
class FlatForest;
namespace gpu {
class Predictor;
}

struct PredictOptions {
  PredictionKind kind = PredictionKind::kValue;
  Range rounds;              // an end of 0 means the model's last round
  bool approximate = false;  // contributions by Saabas's method, not exact SHAP values
  GpuRequest gpus;           // Only the first GPU is used.
};

// Resolves an end of 0. Throws InputError for an untrained model, or for rounds that it lacks.
Range checked_rounds(const Model& model, Range rounds);

// Predicts with one model and one set of options. It is thread-safe. The model must outlive it.
class ModelPredictor {
 public:
  ModelPredictor(const Model& model, const PredictOptions& options);
  ~ModelPredictor();

  // Returns the number of values in each row's result.
  std::size_t width() const { return width_; }

  std::size_t trees() const { return trees_.size(); }

  // Says why the CPU is used although a GPU was requested. Otherwise it is empty.
  const std::string& warning() const { return warning_; }

  bool on_gpu() const { return on_gpu_ != nullptr; }

  // Returns 1 if starting threads would take longer than the work, and else `nthread`, or all cores
  // if that is 0 or less.
  std::size_t threads_for(const Dataset& data, std::int32_t nthread) const;

  // Fills `out` row by row. The rows must use the model's feature order and category codes, and
  // dense rows must have all features. The set's base margins, if any, replace the base score.
  void predict(const Dataset& data, std::span<float> out, std::size_t threads = 1) const;

  // Does the same with `out` in the memory of the predictor's GPU, and waits for the result.
  void predict_on_gpu(const Dataset& data, float* out) const;

  // Fills `out` row by row from margins that are complete, which go output by output.
  void transform_margins(const SharedValues& margins, std::span<float> out,
                         std::size_t threads) const;

 private:
  struct Scratch;

  void open_gpu(const PredictOptions& options);
  void check_fit(const Dataset& data) const;
  void run_on_gpu(const Dataset& data, float* out, bool out_on_gpu, std::size_t threads) const;
  Scratch make_scratch(std::size_t rows, std::size_t threads) const;
  std::size_t rows_at_once() const;
  void predict_some(const Rows& rows, std::span<float> out, Scores<const float> base_margins,
                    Scratch& scratch) const;
  void write_leaves(const Rows& rows, std::span<float> out, Scratch& scratch) const;

  const Model& model_;
  PredictionKind kind_;
  std::span<const Tree> trees_;
  std::size_t width_ = 0;
  OutputRule rule_;
  std::vector<float> base_margins_;  // for each output
  int gpu_number_ = 0;
  std::string warning_;
  std::unique_ptr<gpu::Predictor> on_gpu_;
  std::unique_ptr<Explainer> explainer_;

  // The trees are flattened once enough rows have been predicted to repay the cost.
  mutable std::atomic<std::size_t> rows_seen_ = 0;
  mutable std::once_flag flattened_;
  mutable std::unique_ptr<FlatForest> flat_;
};

}  // namespace treering
