#include "gpu/cuda/tree_rows.h"

#include <algorithm>

#include "gpu/cuda/nccl_checks.h"

namespace treering::gpu {
namespace {

constexpr std::size_t kFirstNodes = 1U << 12;  // a larger tree of the host's makes room as it grows
constexpr std::size_t kNarrowPositions = 1U << 16;

}  // namespace

TreeRows::TreeRows(const DeviceSetup& setup, const RoundShape& shape, std::size_t tasks,
                   const BinnedShard& bins, const GradientRows& gradients, DeviceMemory& memory)
    : bins_(bins),
      gradients_(gradients),
      stream_(memory.stream()),
      memory_(memory),
      most_trees_(std::max(shape.trees, 1U)),
      most_tasks_(tasks),
      node_room_(std::max(kFirstNodes, std::size_t{shape.trees} * shape.nodes())),
      batch_{.slots = setup.layout.slots} {
  rows_.rows = static_cast<std::uint32_t>(gradients.gradients().rows);
  rows_.row_stride = divide_up(rows_.rows, NodeRows::kTileRows) * NodeRows::kTileRows;
  rows_.node_stride = shape.trees == 0 ? 0 : shape.nodes();
  // One tree can always have wide positions.
  const std::size_t position_bytes = rows_.node_stride > kNarrowPositions ? 4 : 2;
  memory.plan(positions_,
              std::max<std::size_t>(most_trees_ * position_bytes, 4) * rows_.row_stride);
  memory.plan(rows_.lists, most_trees_ * rows_.row_stride);
  memory.plan(rows_.routes, node_room_);
  memory.plan(rows_.ranges, node_room_);
  memory.plan(rows_.conditions, node_room_);
  memory.plan(rows_.parents, node_room_);
  rows_.set_words = bins.set_words();
  rows_.has_two_bytes = bins.has_two_bytes();
  memory.plan(rows_.right_sets, node_room_ * rows_.set_words);
  memory.plan(rows_.new_nodes, most_trees_);
  if (bins.needs_detours()) {
    memory.plan(rows_.detours, most_trees_ * rows_.row_stride);
    memory.plan(readers_, most_trees_ * setup.layout.columns.size());
    memory.plan(tile_starts_, node_room_);
  }
  memory.plan(batch_.histograms,
              items_with_checks<GradientSum>(tasks * batch_.slots, sum_of<std::int64_t>()));
  memory.plan(batch_.jobs, tasks);
  memory.plan(batch_.starts, tasks + 1);
  memory.plan(batch_.job_count, 1);
}

void TreeRows::reset() const {
  stream_.clear(batch_.histograms, most_tasks_ * batch_.slots * sizeof(GradientSum));
}

void TreeRows::start(std::uint32_t trees, std::size_t nodes) {
  rows_.trees = trees;
  rows_.sample = gradients_.sample();
  rows_.positions = positions_;
  rows_.wide_positions = nodes > kNarrowPositions;
  rows_.all_at_root = true;
}

void TreeRows::make_room(std::size_t nodes) {
  if (nodes <= node_room_) return;
  memory_.resize(rows_.routes, 2 * nodes, node_room_);
  memory_.resize(rows_.ranges, 2 * nodes, node_room_);
  memory_.resize(rows_.conditions, 2 * nodes, node_room_);
  memory_.resize(rows_.parents, 2 * nodes, node_room_);
  memory_.resize(rows_.right_sets, 2 * nodes * rows_.set_words);
  if (tile_starts_ != nullptr) memory_.resize(tile_starts_, 2 * nodes);
  node_room_ = 2 * nodes;
}

Partitioning TreeRows::partitioning() const {
  Partitioning bins = bins_.partitioning();
  bins.readers = readers_;
  bins.tile_starts = tile_starts_;
  return bins;
}

void TreeRows::partition(bool list) {
  gpu::partition(stream_.use(), partitioning(), rows_, list);
  rows_.all_at_root = false;
}

void TreeRows::add_leaves(const Leaves& leaves, const std::optional<NextGradients>& next) const {
  if (leaves.after_splits) find_detours(stream_.use(), partitioning(), rows_);
  gpu::add_leaves(stream_.use(), rows_, leaves, next);
}

GradientSum* TreeRows::build(const Tasks& tasks, bool alone) const {
  HistogramBatch batch = batch_;
  batch.tasks = tasks;
  batch.gradients = gradients_.gradients().view();
  plan_histograms(stream_.use(), rows_, batch, alone);
  bins_.sum(rows_, batch);
  return batch.histograms;
}

}  // namespace treering::gpu
