#include "gpu/cuda/device_grower.h"

#include <algorithm>

namespace treering::gpu {
namespace {

// Summing a larger level over GPUs costs more than a wait, which tells how much of it is in use.
constexpr std::size_t kBlindSumBytes = std::size_t{8} << 20;

}  // namespace

DeviceGrower::DeviceGrower(const DeviceSetup& setup, const RoundShape& shape, Shards& shards)
    : params_(setup.params),
      layout_(setup.layout),
      outputs_(setup.outputs),
      rows_(setup.totals[0].rows),
      shape_(shape),
      shards_(shards),
      outbox_(shards[0].stream),
      outbox_room_(std::min(outputs_ * params_.num_parallel_tree,
                            RoundShape::kMostTreeBytes / shape.tree_bytes())),
      level_sizes_(shards[0].stream) {
  outbox_.reserve(outputs_ * sizeof(GradientPair) + outbox_room_ * shape.tree_bytes());
  level_sizes_.reserve(shape.trees * sizeof(TreeSizes));
  const std::size_t nodes = std::size_t{shape.trees} * shape.nodes();
  const std::size_t tasks = shape.most_tasks();
  for (Shard& shard : shards) {
    Room& room = rooms_.emplace_back();
    room.growth.histograms_in_tree = shape.histograms;
    shard.memory.plan(room.growth.trees.sizes, shape.trees);
    shard.memory.plan(room.growth.trees.nodes, nodes);
    shard.memory.plan(room.growth.trees.categories, shape.trees * shape.categories);
    shard.memory.plan(room.growth.rules, shape.trees);
    shard.memory.plan(room.growth.values, nodes);
    for (Task*& level : room.tasks) shard.memory.plan(level, tasks);
    shard.memory.plan(room.found, 2 * tasks);
    shard.memory.plan(room.found_categories, 2 * tasks * shard.finder.max_categories());
    shard.memory.plan(room.places, shape.trees);
  }
}

GrownRound DeviceGrower::grow(const RoundRequest& request) {
  const bool masks_nodes =
      params_.colsample_bynode < 1 || request.constraints.limits_interactions();
  if (masks_nodes != std::exchange(masks_nodes_, masks_nodes)) {
    kernels_are_loaded_ = false;
    const std::size_t bytes = masks_nodes ? 2 * layout_.columns.size() * shape_.most_tasks() : 0;
    for (std::size_t i = 0; i < rooms_.size(); ++i)
      shards_[i].memory.resize(rooms_[i].node_masks, bytes);
  }

  GrownRound round;
  trees_in_outbox_ = 0;
  for (std::size_t draw = 0; draw < outputs_ * params_.num_parallel_tree;) {
    const Batch batch = start_batch(request, draw);
    if (draw == 0) find_scales(request, batch);
    if (batch.first_output == 0)
      sum_roots({key_of_rows(params_.seed, request.round, draw / outputs_), params_.subsample});
    if (trees_in_outbox_ + batch.trees > outbox_room_) {
      shards_.wait();
      take_trees(round.trees);
    }
    grow_batch(batch);
    // Margins take nothing from a call that this worker may yet abort.
    if (shards_.links().transport().nccl) shards_.wait();
    add_to_margins(batch, request.inputs && batch.trees == outputs_ * params_.num_parallel_tree);
    request.in_margins = draw += batch.trees;
  }
  shards_.marks().enter(Phase::kMetrics);
  shards_.scores().queue();
  shards_.wait();
  kernels_are_loaded_ = true;

  take_trees(round.trees);
  const auto* const largest = reinterpret_cast<const GradientPair*>(outbox_.data());
  round.largest.assign(largest, largest + outputs_);
  return round;
}

// CUDA loads a kernel on first use, and for that may wait until the GPU is idle. Behind a
// collective with a dead peer, that is never. So the first round waits in a way that can give up.
void DeviceGrower::after_collective() {
  if (!kernels_are_loaded_ && shards_.links().transport().nccl) shards_.wait();
}

DeviceGrower::Batch DeviceGrower::start_batch(const RoundRequest& request, std::size_t first_draw) {
  Batch batch{.first_output = static_cast<std::uint32_t>(first_draw % outputs_),
              .smallest_gain = request.smallest_gain};
  batch.trees = std::min(trees_at_once_, static_cast<std::uint32_t>(outputs_) - batch.first_output);

  const std::size_t columns = layout_.columns.size();
  const std::uint32_t levels = params_.colsample_bylevel < 1 ? shape_.levels : 1;
  std::vector<ColumnKeys> keys;
  std::vector<ColumnMask> of_trees;
  std::vector<std::uint8_t> of_levels;
  for (std::uint32_t tree = 0; tree < batch.trees; ++tree) {
    const ColumnKeys& own = keys.emplace_back(params_.seed, request.round, first_draw + tree);
    of_trees.push_back(sample_columns(layout_, {}, params_.colsample_bytree, own.of_tree()));
    for (std::uint32_t level = 0; level < levels; ++level) {
      const ColumnMask mask =
          sample_columns(layout_, of_trees.back(), params_.colsample_bylevel, own.of_level(level));
      of_levels.insert(of_levels.end(), mask.begin(), mask.end());
    }
  }
  batch.places = {!of_levels.empty(), levels * columns, levels > 1 ? columns : 0};

  Message message;
  batch.masks = message.add(of_levels);
  if (masks_nodes_) {
    std::vector<std::uint32_t> starts = {0};
    std::vector<std::uint32_t> members;
    for (const std::vector<std::uint32_t>& group : request.constraints.groups()) {
      members.insert(members.end(), group.begin(), group.end());
      starts.push_back(static_cast<std::uint32_t>(members.size()));
    }
    batch.keys = message.add(keys);
    batch.group_starts = message.add(starts);
    batch.group_columns = message.add(members);
  }
  if (first_draw == 0) {
    if (request.inputs) batch.spreads = message.add(request.inputs->spreads);
    batch.largest = message.add(request.largest);
  }
  for (std::size_t i = 0; i < rooms_.size(); ++i) {
    Shard& shard = shards_[i];
    Room& room = rooms_[i];
    room.delivered = shard.start_trees(of_trees, message);
    shard.trees.start(batch.trees, shape_.nodes());
    shard.trees.rows().categories = room.growth.trees.categories;
    shard.trees.rows().category_stride = shape_.categories;
    room.growth.layout = shard.bins.layout();
    room.growth.rows = shard.trees.rows();
    room.growth.masks = batch.places;
  }
  return batch;
}

void DeviceGrower::find_scales(const RoundRequest& request, const Batch& batch) {
  if (request.inputs) {
    for (std::size_t i = 0; i < rooms_.size(); ++i)
      shards_[i].gradients.compute(*request.inputs, batch.spreads.in(rooms_[i].delivered));
    shards_.allreduce([&](std::size_t i) { return shards_[i].gradients.largest(); }, 2 * outputs_,
                      shards_.max_of_magnitudes());
    after_collective();
  }
  for (std::size_t i = 0; i < rooms_.size(); ++i) {
    const GradientRows& gradients = shards_[i].gradients;
    choose_scales(shards_[i].stream.use(),
                  request.inputs ? gradients.largest() : batch.largest.in(rooms_[i].delivered),
                  static_cast<std::uint32_t>(outputs_), rows_, gradients.scales(),
                  i == 0 ? reinterpret_cast<GradientPair*>(outbox_.data()) : nullptr);
  }
}

void DeviceGrower::sum_roots(const RowSample& sample) {
  for (Shard& shard : shards_) shard.gradients.sum(sample, shard.gradients.scales());
  shards_.allreduce([&](std::size_t i) { return shards_[i].gradients.totals(); }, 2 * outputs_,
                    sum_of<std::int64_t>());
  after_collective();
}

Tasks DeviceGrower::tasks_of(std::size_t shard, const Batch& batch, std::uint32_t level) const {
  const Room& room = rooms_[shard];
  return {room.tasks.at(level % 2), level < shape_.levels ? batch.trees * shape_.tasks(level) : 0,
          room.growth.rules};
}

void DeviceGrower::grow_batch(const Batch& batch) {
  // No tree can have more leaves than rows, unless an aborted call has spoilt its sums.
  NodeRule rule = make_node_rule(params_, {}, batch.smallest_gain);
  rule.max_leaves = shape_.leaves;
  for (std::size_t i = 0; i < rooms_.size(); ++i) {
    const GradientRows& gradients = shards_[i].gradients;
    plant_trees(
        shards_[i].stream.use(), rooms_[i].growth,
        {rule, batch.first_output, gradients.scales(), gradients.totals(), rooms_[i].places},
        rooms_[i].tasks[0]);
  }
  std::vector<GradientSum*> built(rooms_.size());
  for (std::uint32_t level = 0; level < shape_.levels; ++level) {
    if (level > 0) {
      shards_.marks().enter(Phase::kPartitioning);
      for (Shard& shard : shards_) shard.trees.partition(true);
    }
    shards_.marks().enter(Phase::kHistograms);
    for (std::size_t i = 0; i < rooms_.size(); ++i)
      built[i] = shards_[i].trees.build(tasks_of(i, batch, level), shards_.alone());
    if (!shards_.alone()) sum_level(batch, level, built);
    for (std::size_t i = 0; i < rooms_.size(); ++i) search_level(i, batch, level, built[i]);
  }
  copy_trees(shards_[0].stream.use(), rooms_[0].growth, outbox(trees_in_outbox_));
  trees_in_outbox_ += batch.trees;
}

void DeviceGrower::sum_level(const Batch& batch, std::uint32_t level,
                             std::span<GradientSum* const> built) {
  const std::size_t stride = shape_.tasks(level);
  std::size_t tasks = batch.trees * stride;
  if (tasks * layout_.slots * sizeof(GradientSum) > kBlindSumBytes) {
    level_sizes_.fetch(rooms_[0].growth.trees.sizes, batch.trees * sizeof(TreeSizes));
    shards_.wait();
    const auto* const sizes = reinterpret_cast<const TreeSizes*>(level_sizes_.data());
    tasks = 0;
    for (std::size_t tree = 0; tree < batch.trees; ++tree) {
      if (sizes[tree].tasks > 0) tasks = tree * stride + sizes[tree].tasks;
    }
  }
  if (tasks == 0) return;
  shards_.allreduce([&](std::size_t i) { return built[i]; }, 2 * tasks * layout_.slots,
                    sum_of<std::int64_t>());
  after_collective();
}

void DeviceGrower::search_level(std::size_t shard, const Batch& batch, std::uint32_t level,
                                GradientSum* built) {
  const Room& room = rooms_[shard];
  cudaStream_t stream = shards_[shard].stream.use();
  Search search = shards_[shard].finder.prepare(room.growth.layout, tasks_of(shard, batch, level));
  search.masks = batch.masks.in(room.delivered);
  if (masks_nodes_) {
    const NodeColumns columns{params_.colsample_bynode, batch.keys.in(room.delivered),
                              batch.group_starts.count - 1, batch.group_starts.in(room.delivered),
                              batch.group_columns.in(room.delivered)};
    mask_nodes(stream, room.growth, search.tasks, columns, search.masks, room.node_masks);
    search.masks = room.node_masks;
  }
  search.built = built;
  search.has_children = level + 1 < shape_.levels;
  search.found = room.found;
  search.categories = room.found_categories;
  find_splits(stream, search);
  grow_level(stream, room.growth, search, tasks_of(shard, batch, level + 1));
}

void DeviceGrower::add_to_margins(const Batch& batch, bool with_next_gradients) {
  shards_.forget_margins();
  shards_.marks().enter(Phase::kMargins);
  for (std::size_t i = 0; i < rooms_.size(); ++i) {
    const Room& room = rooms_[i];
    Scores<float> margins = shards_[i].sets.margins(0);
    margins.data = margins.output(batch.first_output);
    shards_[i].trees.add_leaves(
        {room.growth.values, margins},
        with_next_gradients ? shards_[i].gradients.compute_early() : std::nullopt);
    shards_[i].sets.add_to_validation_sets(
        {room.places, batch.trees, room.growth.trees.nodes, room.growth.trees.categories});
  }
}

GrownTrees DeviceGrower::outbox(std::size_t first_tree) const {
  auto* const sizes =
      reinterpret_cast<TreeSizes*>(outbox_.data() + outputs_ * sizeof(GradientPair));
  auto* const nodes = reinterpret_cast<Node*>(sizes + outbox_room_);
  auto* const categories = reinterpret_cast<std::uint32_t*>(nodes + outbox_room_ * shape_.nodes());
  return {sizes + first_tree, nodes + first_tree * shape_.nodes(),
          categories + first_tree * shape_.categories};
}

void DeviceGrower::take_trees(std::vector<Tree>& trees) {
  for (std::size_t i = 0; i < trees_in_outbox_; ++i) {
    const auto [sizes, nodes, categories] = outbox(i);
    trees.push_back({static_cast<std::uint32_t>(trees.size() % outputs_),
                     {nodes, nodes + sizes->nodes},
                     {categories, categories + sizes->categories}});
  }
  trees_in_outbox_ = 0;
}

}  // namespace treering::gpu
