#pragma once

#include <optional>

#include "gpu/kernels/gradients.h"

namespace treering::gpu {

// What `compute_gradients` and `sum_gradients` take, with an output for each tree.
struct NextGradients {
  Loss loss;
  Labels labels;
  Scores<GradientPair> out;
  GradientPair* largest = nullptr;
  const GradientScale* scales = nullptr;  // of the round that ends
  EarlyTotal* totals = nullptr;
};

// The cheap gradients, whose time is that of reading and writing their rows.
constexpr bool follows_leaves(Form form) { return form <= Form::kLogistic; }

struct Leaves {
  const float* values = nullptr;  // by tree and node
  Scores<float> margins;          // an output for each tree
  bool after_splits = true;       // false if the rows have passed the latest splits already
};

// Adds each row's leaf to its margin, whether the row is sampled or not. The last splits of a tree
// thus need no partitioning. With `next`, the same pass computes and sums the next round's
// gradients.
void add_leaves(cudaStream_t stream, const NodeRows& rows, const Leaves& leaves,
                const std::optional<NextGradients>& next);

}  // namespace treering::gpu
