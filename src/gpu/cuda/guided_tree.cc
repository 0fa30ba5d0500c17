#include "gpu/cuda/guided_tree.h"

#include <algorithm>
#include <map>

#include "learn/tree/exchange.h"

namespace treering::gpu {

GuidedTree::GuidedTree(const DeviceSetup& setup, Shards& shards)
    : layout_(setup.layout), limits_(setup.histograms), shards_(shards), found_(shards[0].stream) {
  shards[0].stream.use();
  load_search_kernels();
}

void GuidedTree::start(std::uint32_t output, GradientScale scale,
                       std::span<const std::uint8_t> columns) {
  output_ = output;
  scale_ = scale;
  columns_to_send_.assign(1, {columns.begin(), columns.end()});
  number_of_node_.assign(1, 0);
  numbers_ = 1;
  steps_.clear();
  for (Shard& shard : shards_) shard.trees.start(1, limits_.nodes);
}

void GuidedTree::split_rows(const Tree& tree, std::span<const std::uint32_t> nodes) {
  if (nodes.empty()) return;
  // A tree that is replayed is whole from the start, and may be beyond the limits.
  if (numbers_ == 1) {
    for (Shard& shard : shards_) shard.trees.start(1, std::max(limits_.nodes, tree.nodes.size()));
  }
  Step& step = steps_.emplace_back();
  number_of_node_.resize(tree.nodes.size());
  for (const std::uint32_t id : nodes) {
    const Node& node = tree.nodes[id];
    const std::uint32_t column = layout_.column_of(node.feature);
    const std::uint32_t size = node.categorical
                                   ? node.category_count
                                   : layout_.bins_below(layout_.columns[column], node.value);
    const Condition condition{column,
                              static_cast<std::uint32_t>(step.categories.size()),
                              static_cast<std::uint16_t>(size),
                              static_cast<std::uint16_t>(layout_.columns[column].bins),
                              node.categorical,
                              node.default_left};
    step.splits.push_back({number_of_node_[id], numbers_, condition});
    std::ranges::copy(tree.categories_of(node), std::back_inserter(step.categories));
    number_of_node_[node.left] = numbers_++;
    number_of_node_[node.right] = numbers_++;
  }
}

std::vector<GuidedTree::SentStep> GuidedTree::describe_steps(Message& message) {
  std::vector<SentStep> sent;
  for (const Step& step : std::exchange(steps_, {}))
    sent.push_back({message.add(step.splits), message.add(step.categories)});
  return sent;
}

void GuidedTree::open_splits(Shard& shard, const SentStep& step, std::byte* delivered) const {
  shard.trees.make_room(numbers_);
  shard.trees.rows().categories = step.categories.in(delivered);
  gpu::open_splits(shard.stream.use(), shard.bins.layout(), shard.trees.rows(),
                   step.splits.in(delivered), step.splits.count);
}

std::pair<Part<Task>, Part<std::uint8_t>> GuidedTree::describe(std::span<const HistogramTask> batch,
                                                               Message& message) const {
  std::vector<std::uint8_t> masks;
  std::map<const std::uint8_t*, std::size_t> mask_places;
  const auto describe_node = [&](const NodeSearch& node) {
    // Garbage from a call that a peer aborted can grow a tree wider than the rows allow.
    if (node.histogram >= limits_.held || batch.size() > limits_.batch || numbers_ > limits_.nodes)
      fail<GroupBroken>("the sums of histograms are inconsistent");
    SearchNode described{.state = {node.total, node.limits},
                         .node = number_of_node_[node.node],
                         .histogram = node.histogram,
                         .wanted = node.wanted};
    if (node.allowed.empty()) return described;
    const auto [known, is_new] = mask_places.emplace(node.allowed.data(), masks.size());
    if (is_new) masks.insert(masks.end(), node.allowed.begin(), node.allowed.end());
    described.mask = known->second;
    return described;
  };
  std::vector<Task> tasks;
  tasks.reserve(batch.size());
  for (const auto& [built, derived] : batch)
    tasks.push_back({{describe_node(built), derived ? describe_node(*derived) : SearchNode{}}});
  return {message.add(tasks), message.add(masks)};
}

std::vector<Split> GuidedTree::find_splits(std::span<const HistogramTask> batch,
                                           const SplitRule& rule, Group& group) {
  const std::size_t nodes = 2 * batch.size();
  const std::size_t max_categories = shards_[0].finder.max_categories();
  found_.reserve(nodes * (sizeof(FoundSplit) + max_categories * sizeof(std::uint16_t)));
  if (!columns_to_send_.empty()) {
    for (Shard& shard : shards_) shard.start_trees(columns_to_send_, {});
    columns_to_send_.clear();
  }
  Message message;
  const auto rules = message.add(std::array{TreeRules({.split = rule}, scale_, output_)});
  const auto [tasks, masks] = describe(batch, message);
  const std::vector<SentStep> steps = describe_steps(message);

  std::vector<std::byte*> delivered;
  if (!steps.empty()) shards_.marks().enter(Phase::kPartitioning);
  for (Shard& shard : shards_) {
    delivered.push_back(shard.step_mailbox.send(message));
    for (const SentStep& step : steps) {
      open_splits(shard, step, delivered.back());
      shard.trees.partition(true);
    }
  }
  if (!steps.empty()) shards_.marks().enter(Phase::kHistograms);
  const auto tasks_on = [&, tasks = tasks](std::size_t i) {
    return Tasks{tasks.in(delivered[i]), tasks.count, rules.in(delivered[i])};
  };
  std::vector<void*> built(shards_.size());
  for (std::size_t i = 0; i < built.size(); ++i)
    built[i] = shards_[i].trees.build(tasks_on(i), shards_.alone());

  // The first GPU searches. Without NCCL, workers make the calls that one with no GPU makes.
  Search search = shards_[0].finder.prepare(shards_[0].bins.layout(), tasks_on(0));
  const bool by_column = group.size() > 1 && !shards_.links().transport().nccl;
  const std::size_t slots = batch.size() * layout_.slots;
  if (by_column) {
    const Range columns = sum_on_host(built, batch.size(), group);
    search.first_column = static_cast<std::uint32_t>(columns.begin);
    search.end_column = static_cast<std::uint32_t>(columns.end);
  } else {
    shards_.allreduce([&](std::size_t i) { return built[i]; }, 2 * slots, sum_of<std::int64_t>());
  }
  search.masks = masks.in(delivered[0]);
  search.built = static_cast<GradientSum*>(built[0]);
  search.found = reinterpret_cast<FoundSplit*>(found_.data());
  search.categories = reinterpret_cast<std::uint16_t*>(search.found + nodes);
  gpu::find_splits(shards_[0].stream.use(), search);
  // A CPU worker's sums reach slots that the search does not clear.
  for (std::size_t i = by_column ? 0 : 1; i < built.size(); ++i)
    shards_[i].stream.clear(built[i], slots * sizeof(GradientSum));
  shards_.wait();

  std::vector<Split> splits = found_splits(nodes);
  if (by_column) keep_best_splits(group, splits, max_categories);
  return splits;
}

// Returns the columns whose sums over all workers are on their way to the first GPU.
Range GuidedTree::sum_on_host(std::span<void* const> built, std::size_t tasks, Group& group) {
  const auto sums =
      shards_.links().combine_on_host(built, 2 * tasks * layout_.slots, sum_of<std::int64_t>());
  std::vector<GradientSum*> histograms(tasks);
  for (std::size_t i = 0; i < tasks; ++i)
    histograms[i] = reinterpret_cast<GradientSum*>(sums.data()) + i * layout_.slots;
  HistogramExchange exchange(group, layout_, histograms);
  for (std::size_t i = 0; i < tasks; ++i) exchange.built(i, {0, layout_.slots});
  exchange.finish();
  shards_[0].stream.copy(built[0], sums.data(), sums.size());
  return exchange.own_columns();
}

std::vector<Split> GuidedTree::found_splits(std::size_t nodes) const {
  const auto* const found = reinterpret_cast<const FoundSplit*>(found_.data());
  const auto* const categories = reinterpret_cast<const std::uint16_t*>(found + nodes);
  std::vector<Split> splits(nodes);
  for (std::size_t i = 0; i < nodes; ++i) {
    splits[i].candidate = found[i].candidate;
    if (!found[i].candidate.found() || !layout_.columns[found[i].column].categorical) continue;
    const std::uint16_t* const list = categories + i * shards_[0].finder.max_categories();
    splits[i].categories.assign(list, list + found[i].size);
  }
  return splits;
}

void GuidedTree::finish(const Tree& tree) {
  std::vector<float> leaves(numbers_);
  for (std::size_t id = 0; id < tree.nodes.size(); ++id)
    leaves[number_of_node_[id]] = tree.nodes[id].value;
  Message message;
  const auto values = message.add(leaves);
  const std::vector<SentStep> steps = describe_steps(message);
  const auto nodes = message.add(tree.nodes);
  const auto categories = message.add(tree.categories);
  const auto place = message.add(std::array{TreePlace{.output = tree.output}});
  shards_.forget_margins();
  for (Shard& shard : shards_) {
    std::byte* const at = shard.step_mailbox.send(message);
    for (const SentStep& step : steps) {
      open_splits(shard, step, at);
      if (&step != &steps.back()) shard.trees.partition(false);
    }
    Scores<float> margins = shard.sets.margins(0);
    margins.data = margins.output(tree.output);
    shard.trees.add_leaves({values.in(at), margins, !steps.empty()});
    shard.sets.add_to_validation_sets({place.in(at), 1, nodes.in(at), categories.in(at)});
  }
  // A timeline would otherwise book this work under the next phase. No collective is under way.
  if (shards_.marks().wanted()) shards_[0].stream.synchronise();
}

}  // namespace treering::gpu
