#pragma once

// Prediction of every kind. The bits do not depend on threads, the device, or the other rows.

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
  Range rounds;              // an end of 0 stands for the model's
  bool approximate = false;  // contributions by Saabas's method, not exact SHAP values
  GpuRequest gpus;           // Only the first GPU is used.
};

// The range with its real end. Refuses an untrained model, and rounds that it does not have.
Range checked_rounds(const Model& model, Range rounds);

// Threads may share it. The model must outlive it.
class ModelPredictor {
 public:
  ModelPredictor(const Model& model, const PredictOptions& options);
  ~ModelPredictor();

  // The values that each row gets.
  std::size_t width() const { return width_; }

  std::size_t trees() const { return trees_.size(); }

  // Why the CPU took over from a GPU. Otherwise empty.
  const std::string& warning() const { return warning_; }

  bool on_gpu() const { return on_gpu_ != nullptr; }

  // One thread if starting more would take longer than the work. Otherwise `nthread`, or all cores
  // if that is 0 or less.
  std::size_t threads_for(const Dataset& data, std::int32_t nthread) const;

  // Fills `out` row by row, on this thread. Rows are in the model's columns and codes, and dense
  // ones have all its features. `base_margins`, if given, replace the base score.
  void predict(const Rows& rows, std::span<float> out, Scores<const float> base_margins = {}) const;

  // The same, on several threads and with the set's base margins.
  void predict(const Dataset& data, std::span<float> out, std::size_t threads) const;

  // The same, where `out` is in the memory of the predictor's GPU. It is complete on return.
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
  const FlatForest* flat_forest() const;
  std::size_t rows_at_once() const;
  void predict_some(const Rows& rows, std::span<float> out, Scores<const float> base_margins,
                    Scratch& scratch) const;
  void write_scores(const Rows& rows, std::span<float> out, Scores<float> margins,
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
