#include "gpu/cuda/shards.h"

#include <algorithm>

namespace treering::gpu {
namespace {

BinnedShard::Sizes sizes_of_bins(const DeviceSetup& setup, const RoundShape& shape, Range rows,
                                 const Stream& stream, const Tuning& tuning) {
  return {.rows = static_cast<std::uint32_t>(rows.size()),
          .trees = std::max(shape.trees, 1U),
          // The budget is a small share of what the rows leave free, so this much more is there.
          .spare_bytes = 4 * setup.budget.kept_bytes,
          .gpu = gpu_size(stream.device, tuning.shared_bytes)};
}

std::size_t most_tasks(const DeviceSetup& setup, const RoundShape& shape) {
  return std::max<std::size_t>(setup.histograms.batch, shape.most_tasks());
}

}  // namespace

Shard::Shard(const DeviceSetup& setup, const RoundShape& shape, std::span<const Range> ranges,
             bool raw_is_sparse, const Stream& own, ThreadPool& pool, const Tuning& tuning)
    : stream(own),
      memory(own),
      step_mailbox(own, memory),
      tree_mailbox(own, memory),
      sets(setup, ranges, own, memory, pool),
      bins(setup, sizes_of_bins(setup, shape, ranges[0], own, tuning), raw_is_sparse, own, memory),
      gradients(setup, sets, own, memory),
      trees(setup, shape, most_tasks(setup, shape), bins, gradients, own, memory),
      finder(setup, most_tasks(setup, shape),
             std::max(setup.histograms.held, std::size_t{shape.trees} * shape.histograms), memory) {
}

std::byte* Shard::start_trees(std::span<const ColumnMask> masks, Message message) {
  bins.describe(masks, message);
  finder.describe(masks, message);
  std::byte* const delivered = tree_mailbox.send(message);
  bins.select(delivered);
  finder.select(delivered);
  return delivered;
}

void Shards::start_round(const Group& group) {
  workers_ = group.size();
  const std::uint32_t now = group.generation();
  if (std::exchange(generation_, now).value_or(now) == now) return;
  for (const Shard& shard : all_) shard.trees.reset();
}

void Shards::wait() {
  marks_.before_wait();
  scores_.wait();
  marks_.after_wait();
  for (Shard& shard : all_) {
    shard.step_mailbox.clear();
    shard.tree_mailbox.clear();
  }
}

}  // namespace treering::gpu
