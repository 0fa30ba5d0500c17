#include "gpu/cuda/shards.h"

#include <algorithm>

namespace treering::gpu {
namespace {

BinnedShard::Sizes sizes_of_bins(const DeviceSetup& setup, const RoundShape& shape, Range rows,
                                 const Residency& residency, const Stream& stream,
                                 const Tuning& tuning) {
  return {.rows = static_cast<std::uint32_t>(rows.size()),
          .trees = std::max(shape.trees, 1U),
          // The budget is a small share of what the rows leave free, so this much more is there.
          .spare_bytes = residency.has_copies ? 4 * setup.budget.kept_bytes : 0,
          .gpu = gpu_size(stream.device, tuning.shared_bytes),
          .staging_bytes = tuning.upload_bytes,
          .residency = residency};
}

std::size_t most_tasks(const DeviceSetup& setup, const RoundShape& shape) {
  return std::max<std::size_t>(setup.histograms.batch, shape.most_tasks());
}

}  // namespace

Shard::Shard(const DeviceSetup& setup, const RoundShape& shape, std::span<const Range> ranges,
             const RawShard& raw, const Residency& residency, ThreadPool& pool,
             const Tuning& tuning)
    : stream(raw.stream()),
      memory(stream),
      step_mailbox(memory),
      tree_mailbox(memory),
      sets(setup, ranges, residency, memory, pool),
      bins(setup, sizes_of_bins(setup, shape, ranges[0], residency, stream, tuning), raw.sparse(),
           memory),
      gradients(setup, sets, memory),
      trees(setup, shape, most_tasks(setup, shape), bins, gradients, memory),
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

Shards::Shards(const DeviceSetup& setup, const RoundShape& shape, const std::deque<RawShard>& raw,
               std::span<const Residency> residencies, std::optional<GpuGroup>& links,
               ThreadPool& pool, const Tuning& tuning)
    : links_(links), scores_(setup, links), marks_(setup.timeline, raw[0].stream()) {
  std::vector<Range> ranges(setup.data.sets.size());
  for (std::size_t i = 0; i < raw.size(); ++i) {
    for (std::size_t set = 0; set < ranges.size(); ++set)
      ranges[set] = rows_of_shard(setup.data.sets[set], raw.size(), i);
    Shard& shard = all_.emplace_back(setup, shape, ranges, raw[i], residencies[i], pool, tuning);
    scores_.add_shard(shard.sets, shard.stream);
  }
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
