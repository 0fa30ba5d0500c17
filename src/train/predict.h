#pragma once

// Prediction of every kind. The bits do not depend on threads, the device, or the other rows.

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "base/threads.h"
#include "data/dataset.h"
#include "learn/params.h"
#include "model/model.h"

namespace treering {

class Explainer;
class FlatForest;
class ModelWalker;

// What a row gets. In contributions and interactions, one more "feature" at the end is the bias.
enum class PredictionKind : std::uint8_t {
  kValue,          // [output]; under multi:softmax, the likeliest class alone
  kMargin,         // [output]
  kClass,          // the likeliest class; with several targets, 0 or 1 for each
  kLeaf,           // [tree]
  kContributions,  // [output][feature]
  kInteractions,   // [output][feature][feature]
};

struct PredictOptions {
  PredictionKind kind = PredictionKind::kValue;
  Range rounds;              // an end of 0 stands for the model's
  bool approximate = false;  // contributions by Saabas's method, not exact SHAP values
  GpuRequest gpus;           // contributions and interactions stay on the CPU
};

// Threads may share it. The model must outlive it.
class ModelPredictor {
 public:
  // Refuses an untrained model, and rounds that the model does not have.
  ModelPredictor(const Model& model, const PredictOptions& options);
  ~ModelPredictor();

  // The values that each row gets.
  std::size_t width() const { return width_; }

  // Why the CPU took over from a GPU. Otherwise empty.
  const std::string& warning() const { return warning_; }

  // Fills `out` row by row, on this thread. Rows are in the model's columns and codes, and dense
  // ones have all its features. `base_margins`, if given, replace the base score.
  void predict(const Rows& rows, std::span<float> out, Scores<const float> base_margins = {}) const;

  // The same, on the pool's threads and with the set's base margins.
  void predict(const Dataset& data, std::span<float> out, ThreadPool& pool) const;

 private:
  struct Scratch;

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
  std::string warning_;
  std::unique_ptr<ModelWalker> on_gpu_;
  std::unique_ptr<Explainer> explainer_;

  // It is made when enough rows have come to repay it.
  mutable std::atomic<std::size_t> rows_seen_ = 0;
  mutable std::once_flag flattened_;
  mutable std::unique_ptr<FlatForest> flat_;
};

}  // namespace treering
