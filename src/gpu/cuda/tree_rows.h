#pragma once

#include "gpu/cuda/binned_shard.h"
#include "gpu/cuda/gradient_rows.h"
#include "gpu/cuda/round_shape.h"

namespace treering::gpu {

// Which of one GPU's rows are in which nodes of the growing trees, and the histograms that are
// built from them. Functions only queue work.
class TreeRows {
 public:
  // Plans its memory, for batches of up to `tasks` tasks. `reset` follows when that is allocated.
  TreeRows(const DeviceSetup& setup, const RoundShape& shape, std::size_t tasks,
           const BinnedShard& bins, const GradientRows& gradients, DeviceMemory& memory);

  // Clears the histograms, which the search then clears again after each batch.
  void reset() const;

  // Puts all rows into the roots of trees that will have up to `nodes` nodes.
  void start(std::uint32_t trees, std::size_t nodes);

  // Only for a single tree.
  void make_room(std::size_t nodes);

  // The categories are the caller's to set.
  NodeRows& rows() { return rows_; }

  // Both follow the latest splits, as their kernels do.
  void partition(bool list);
  void add_leaves(const Leaves& leaves, const std::optional<NextGradients>& next = {}) const;

  // Returns the tasks' histograms, which the caller must clear again.
  GradientSum* build(const Tasks& tasks, bool alone) const;

 private:
  Partitioning partitioning() const;

  const BinnedShard& bins_;
  const GradientRows& gradients_;
  Stream stream_;
  DeviceMemory& memory_;
  std::size_t most_trees_;
  std::size_t most_tasks_;

  NodeRows rows_;
  std::byte* positions_ = nullptr;
  std::uint32_t* readers_ = nullptr;
  std::uint32_t* tile_starts_ = nullptr;
  std::size_t node_room_;  // of all trees together
  HistogramBatch batch_;
};

}  // namespace treering::gpu
