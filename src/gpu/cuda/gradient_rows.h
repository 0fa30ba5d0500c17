#pragma once

#include <array>
#include <optional>
#include <vector>

#include "gpu/cuda/set_rows.h"
#include "gpu/kernels/leaves.h"
#include "gpu/kernels/sampling.h"

namespace treering::gpu {

// The gradients of one GPU's training rows, and which rows are sampled. Functions only queue work.
// Pointers are to device memory, with a value for each output.
class GradientRows {
 public:
  // Plans its memory.
  GradientRows(const DeviceSetup& setup, SetRows& sets, DeviceMemory& memory);

  Scores<GradientPair> gradients() const { return gradients_; }
  const SampledRows& sample() const { return sample_; }
  GradientPair* largest() const { return largest_; }
  GradientScale* scales() const { return scales_; }
  GradientSum* totals() const { return totals_; }

  // Writes the gradients and `largest`. `spreads` is a copy of those in `inputs`.
  void compute(const GradientInputs& inputs, const Spread* spreads);

  // What `add_leaves` needs to do the next round's `compute`, if the objective suits that. The
  // caller must pass it on, with one tree for each output.
  std::optional<NextGradients> compute_early();
  // The margins have changed since.
  void forget_early() { early_loss_.reset(); }

  // Room for a custom objective's gradients and hessians. `take_given` then stands in for
  // `compute`.
  std::array<Scores<float>, 2> room_for_given() const;
  void take_given();

  // Draws the sample, and writes `totals` in the units of `scales`.
  void sum(const RowSample& sample, const GradientScale* scales);

 private:
  SetRows& sets_;
  Stream stream_;
  Scores<GradientPair> gradients_;
  GradientPair* largest_ = nullptr;
  GradientScale* scales_ = nullptr;
  GradientSum* totals_ = nullptr;
  float* given_ = nullptr;

  std::optional<Loss> early_loss_;  // with which the next round's gradients were computed
  EarlyTotal* early_totals_ = nullptr;
  bool has_early_totals_ = false;  // of the present gradients

  SampledRows sample_;
  RowPlaces places_;
  std::vector<std::uint32_t> first_local_;
  std::vector<std::uint64_t> first_global_;
};

}  // namespace treering::gpu
