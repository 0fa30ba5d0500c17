#pragma once

#include <array>
#include <deque>
#include <vector>

#include "gpu/cuda/shards.h"
#include "gpu/kernels/growth.h"
#include "learn/device.h"

namespace treering::gpu {

// Queues a whole round: the gradients, the trees of several outputs a level at a time, the margins
// and the metrics. One GPU is then waited for once. Several GPUs sum each level's histograms, and
// all of them search those and reach the same splits, so that nothing else has to pass between
// them.
class DeviceGrower final : public RoundGrower {
 public:
  // Plans its memory, on each shard.
  DeviceGrower(const DeviceSetup& setup, const RoundShape& shape, Shards& shards);

  // For the next round, and at most as many as in its shape.
  void grow_together(std::uint32_t trees) { trees_at_once_ = trees; }

  GrownRound grow(const RoundRequest& request) override;

 private:
  // One GPU's memory.
  struct Room {
    Growth growth;
    std::array<Task*, 2> tasks{};  // for even levels and for odd ones
    FoundSplit* found = nullptr;
    std::uint16_t* found_categories = nullptr;
    TreePlace* places = nullptr;
    std::uint8_t* node_masks = nullptr;
    std::byte* delivered = nullptr;  // the batch's message
  };

  // Some trees that grow together, and where their inputs are in their message.
  struct Batch {
    std::uint32_t first_output = 0;
    std::uint32_t trees = 0;
    double smallest_gain = 0;
    MaskPlaces places;
    Part<std::uint8_t> masks;
    Part<ColumnKeys> keys;
    Part<std::uint32_t> group_starts;
    Part<std::uint32_t> group_columns;
    Part<Spread> spreads;
    Part<GradientPair> largest;
  };

  Batch start_batch(const RoundRequest& request, std::size_t first_draw);
  void find_scales(const RoundRequest& request, const Batch& batch);
  void sum_roots(const RowSample& sample);
  void grow_batch(const Batch& batch);
  Tasks tasks_of(std::size_t shard, const Batch& batch, std::uint32_t level) const;
  void sum_level(const Batch& batch, std::uint32_t level, std::span<GradientSum* const> built);
  void search_level(std::size_t shard, const Batch& batch, std::uint32_t level, GradientSum* built);
  void add_to_margins(const Batch& batch, bool with_next_gradients);

  GrownTrees outbox(std::size_t first_tree) const;
  void take_trees(std::vector<Tree>& trees);
  void after_collective();

  const Params& params_;
  const BinLayout& layout_;
  std::size_t outputs_;
  std::uint64_t rows_;  // of all workers
  RoundShape shape_;
  Shards& shards_;
  std::deque<Room> rooms_;  // by shard
  std::uint32_t trees_at_once_ = 0;

  // Kernels write the largest gradients here, and then the sizes, nodes and categories of trees.
  Pinned outbox_;
  std::size_t outbox_room_;  // in trees
  std::size_t trees_in_outbox_ = 0;
  Pinned level_sizes_;

  bool masks_nodes_ = false;
  bool kernels_are_loaded_ = false;
};

}  // namespace treering::gpu
