#include "gpu/kernels/common.cuh"
#include "gpu/kernels/growth.h"
#include "gpu/kernels/routes.cuh"

namespace treering::gpu {
namespace {

constexpr std::uint32_t kCopyingBlocks = 4;  // for each tree

__device__ void write_leaf(const Growth& growth, const NodeRule& rule, std::uint32_t tree,
                           std::uint32_t node, const NodeState& state) {
  const Node leaf = rule.leaf(state);
  growth.trees.nodes[growth.rows.index(tree, node)] = leaf;
  growth.values[growth.rows.index(tree, node)] = leaf.value;
}

__device__ SearchNode to_search(const Growth& growth, const NodeRule& rule, std::uint32_t tree,
                                std::uint32_t node, const NodeState& state,
                                std::uint32_t histogram) {
  return {state, growth.masks.of(tree, state.depth), node, histogram, rule.may_be_split(state)};
}

// A thread for each tree.
__global__ void __launch_bounds__(kWarp) make_roots(Growth growth, Roots roots, Task* tasks) {
  const std::uint32_t tree = thread_index();
  if (tree >= growth.rows.trees) return;
  const std::uint32_t output = roots.first_output + tree;
  const GradientScale scale = roots.scales[output];
  NodeRule rule = roots.rule;
  rule.split.gradient_unit = 1 / scale.gradient;
  rule.split.hessian_unit = 1 / scale.hessian;
  growth.rules[tree] = TreeRules(rule, scale, output);
  roots.places[tree] = {growth.rows.index(tree, 0), tree * growth.rows.category_stride, output};

  const NodeState root{roots.totals[output]};
  write_leaf(growth, rule, tree, 0, root);
  open_leaf(growth.rows, tree, 0, 0);
  const bool grows = rule.may_be_split(root) && !rule.is_full(1);
  growth.trees.sizes[tree] = {1, 0, 1, grows ? 1U : 0U};
  tasks[tree] = {.tree = tree};
  if (grows)
    tasks[tree].nodes[0] = to_search(growth, rule, tree, 0, root, tree * growth.histograms_in_tree);
}

// A block for each tree, and a thread for each searched node. Scans number the children, their
// tasks and their categories in the order of their parents, as the host does.
__global__ void __launch_bounds__(kThreads) split_nodes(Growth growth, Search search, Tasks next) {
  using Scan = cub::BlockScan<std::uint64_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage storage[2];
  const std::uint32_t tree = blockIdx.x;
  const NodeRule rule = growth.rules[tree].node;
  const TreeSizes before = growth.trees.sizes[tree];
  const std::uint32_t first_task = tree * (search.tasks.count / gridDim.x);
  const std::uint32_t next_stride = next.count / gridDim.x;
  Task* const next_tasks = next.data + tree * next_stride;

  TreeSizes sizes{before.nodes, before.categories, before.histograms, 0};
  for (std::uint32_t first = 0; first < 2 * before.tasks; first += kThreads) {
    const std::size_t id = 2 * first_task + first + threadIdx.x;
    SearchNode parent;
    FoundSplit found;
    if (first + threadIdx.x < 2 * before.tasks) {
      parent = search.tasks.data[id / 2].nodes[id % 2];
      found = search.found[id];
    }
    const Candidate& candidate = found.candidate;
    const bool worthy = rule.is_worth_making(candidate, rule.gain(parent.state, candidate));
    std::uint64_t rank = 0;
    std::uint64_t offered = 0;
    Scan(storage[0]).ExclusiveSum(worthy ? 1 : 0, rank, offered);
    const auto left = static_cast<std::uint32_t>(sizes.nodes + 2 * rank);
    const bool splits = worthy && !rule.is_full(left);

    const Column column = growth.layout.columns[found.column];
    const ChildStates children =
        rule.children(parent.state, candidate, growth.layout.direction(found.column));
    const bool searched =
        splits && (rule.may_be_split(children.left) || rule.may_be_split(children.right));
    const std::uint32_t listed = splits && column.categorical ? found.size : 0;
    // Splits and tasks take 16 bits each, and categories the high half.
    std::uint64_t own = std::uint64_t{listed} << 32 | (searched ? 1U << 16 : 0) | (splits ? 1 : 0);
    std::uint64_t all = 0;
    Scan(storage[1]).ExclusiveSum(own, own, all);

    if (splits) {
      const auto first_category = static_cast<std::uint32_t>(sizes.categories + (own >> 32));
      Node& node = growth.trees.nodes[growth.rows.index(tree, parent.node)];
      rule.make_split(node, parent.state, candidate, left, column, growth.layout.cuts);
      node.first_category = column.categorical ? first_category : 0;
      node.category_count = listed;
      std::uint32_t* const list =
          growth.trees.categories + tree * growth.rows.category_stride + first_category;
      for (std::uint32_t i = 0; i < listed; ++i)
        list[i] = __ldg(search.categories + id * search.max_categories + i);
      const Condition condition{found.column,
                                first_category,
                                static_cast<std::uint16_t>(found.size),
                                static_cast<std::uint16_t>(column.bins),
                                column.categorical,
                                candidate.missing == Missing::kLeft};
      open_split(growth.layout, growth.rows, tree, {parent.node, left, condition});
      write_leaf(growth, rule, tree, left, children.left);
      write_leaf(growth, rule, tree, left + 1, children.right);
      if (searched) {
        const auto index = static_cast<std::uint32_t>(own >> 16 & 0xFFFF);
        const std::uint32_t histogram = tree * growth.histograms_in_tree + sizes.histograms + index;
        next_tasks[sizes.tasks + index] = {
            {to_search(growth, rule, tree, left, children.left, histogram),
             to_search(growth, rule, tree, left + 1, children.right, parent.histogram)},
            tree,
            children.right_is_smaller() ? 1U : 0U};
      }
    }
    const auto added_tasks = static_cast<std::uint32_t>(all >> 16 & 0xFFFF);
    sizes = {static_cast<std::uint32_t>(sizes.nodes + 2 * (all & 0xFFFF)),
             static_cast<std::uint32_t>(sizes.categories + (all >> 32)),
             sizes.histograms + added_tasks, sizes.tasks + added_tasks};
    __syncthreads();
  }
  if (rule.is_full(sizes.nodes)) sizes.tasks = 0;
  __syncthreads();
  for (std::uint32_t i = sizes.tasks + threadIdx.x; i < next_stride; i += kThreads)
    next_tasks[i].nodes[0].node = kNone;
  if (threadIdx.x != 0) return;
  growth.trees.sizes[tree] = sizes;
  growth.rows.new_nodes[tree] = {before.nodes, sizes.nodes - before.nodes};
}

template <class T>
__device__ void copy_words(T* to, const T* from, std::size_t count) {
  for (std::size_t i = thread_index(); i < count * sizeof(T) / 4; i += thread_count())
    reinterpret_cast<std::uint32_t*>(to)[i] = reinterpret_cast<const std::uint32_t*>(from)[i];
}

__global__ void copy_filled(Growth growth, GrownTrees to) {
  const std::uint32_t tree = blockIdx.y;
  const GrownTrees& from = growth.trees;
  const std::size_t node = growth.rows.index(tree, 0);
  const std::size_t category = tree * growth.rows.category_stride;
  copy_words(to.sizes + tree, from.sizes + tree, 1);
  copy_words(to.nodes + node, from.nodes + node, from.sizes[tree].nodes);
  copy_words(to.categories + category, from.categories + category, from.sizes[tree].categories);
}

}  // namespace

void plant_trees(cudaStream_t stream, const Growth& growth, const Roots& roots, Task* tasks) {
  Launch{"make roots", stream, blocks_for(growth.rows.trees, kWarp), kWarp}(make_roots, growth,
                                                                            roots, tasks);
}

void grow_level(cudaStream_t stream, const Growth& growth, const Search& search,
                const Tasks& next) {
  Launch{"split nodes", stream, growth.rows.trees}(split_nodes, growth, search, next);
}

void copy_trees(cudaStream_t stream, const Growth& growth, const GrownTrees& to) {
  Launch{"copy trees", stream, {kCopyingBlocks, growth.rows.trees}}(copy_filled, growth, to);
}

}  // namespace treering::gpu
