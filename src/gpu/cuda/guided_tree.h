#pragma once

#include <span>
#include <vector>

#include "gpu/cuda/shards.h"
#include "learn/device.h"

namespace treering::gpu {

// A tree that the host's grower guides, with a wait for each batch of nodes. These are the calls of
// a Device. They serve lossguide, trees whose levels do not fit in memory, jobs that sum on the
// host, and the replay of finished trees.
class GuidedTree {
 public:
  GuidedTree(const DeviceSetup& setup, Shards& shards);

  void start(std::uint32_t output, GradientScale scale, std::span<const std::uint8_t> columns);
  std::vector<Split> find_splits(std::span<const HistogramTask> batch, const SplitRule& rule,
                                 Group& group);
  void split_rows(const Tree& tree, std::span<const std::uint32_t> nodes);
  void finish(const Tree& tree);

 private:
  // Splits whose rows have yet to move. They move only when a histogram or a leaf needs them.
  struct Step {
    std::vector<BinSplit> splits;
    std::vector<std::uint32_t> categories;
  };
  struct SentStep {
    Part<BinSplit> splits;
    Part<std::uint32_t> categories;
  };

  std::pair<Part<Task>, Part<std::uint8_t>> describe(std::span<const HistogramTask> batch,
                                                     Message& message) const;
  std::vector<SentStep> describe_steps(Message& message);
  void open_splits(Shard& shard, const SentStep& step, std::byte* delivered) const;
  Range sum_on_host(std::span<void* const> built, std::size_t tasks, Group& group);
  std::vector<Split> found_splits(std::size_t nodes) const;

  const BinLayout& layout_;
  HistogramLimits limits_;
  Shards& shards_;
  Pinned found_;  // the search writes each node's FoundSplit here, and then their categories

  std::uint32_t output_ = 0;
  GradientScale scale_;
  std::vector<ColumnMask> columns_to_send_;  // the tree's, until its first batch
  // The device numbers nodes in the order in which they are made, so that a step's are consecutive.
  std::vector<std::uint32_t> number_of_node_;
  std::uint32_t numbers_ = 0;
  std::vector<Step> steps_;
};

}  // namespace treering::gpu
