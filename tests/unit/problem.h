#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "dataset/dataset.h"
#include "learn/params/params.h"
#include "model/model.h"

namespace treering {

// A seeded random table, with random parameters to train on it.
struct Problem {
  Schema schema;
  Params params;
  std::uint32_t rounds = 3;
  std::vector<float> values;  // row by row
  std::size_t targets = 1;
  std::vector<float> labels;  // target by target
  std::vector<float> weights;
  std::vector<int> directions;  // the constraints that `params` has as text
  std::vector<std::set<std::uint32_t>> groups;

  Problem(std::uint32_t seed, std::size_t rows);

  // Any objective that works row by row, with labels for it, and any way to grow trees.
  static Problem varied(std::uint32_t seed, std::size_t rows);

  std::size_t rows() const { return labels.size() / targets; }
  float value(std::size_t row, std::size_t feature) const {
    return values[row * schema.features + feature];
  }

  // Some rows, in pieces of which every other one is sparse. They serve for validation too.
  TrainingData share(Range range, bool all_dense = false) const;
};

// Those that suit the objective.
std::vector<MetricSpec> all_metrics(const Params& params);

class Trainer;
Model model_of(const Trainer& trainer);

// The slow and obvious trainer. It has no bins, histograms, threads or workers: it tries every
// split on every row. It shares only the cuts, the base score and the arithmetic with the real one.
Model train_naively(const Problem& problem);

}  // namespace treering
