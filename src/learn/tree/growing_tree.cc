#include "learn/tree/growing_tree.h"

#include <algorithm>
#include <utility>

namespace treering {
namespace {

constexpr std::size_t kMostReservedNodes = 1024;

}  // namespace

GrowingTree::GrowingTree(const TreeRequest& request, Device& device, Group& group)
    : request_(request),
      device_(device),
      group_(group),
      rule_(make_node_rule(request.params, request.scale, request.smallest_gain)),
      tree_{.output = request.output},
      keys_(request.params.seed, request.round, request.draw),
      sampler_(request.layout),
      tree_columns_(sampler_.sample({}, request.params.colsample_bytree, keys_.of_tree())) {
  info_.reserve(std::min(request.limits.nodes, kMostReservedNodes));
  const NodeState root{request.total};
  add_leaf(root, 0);
  device_.start_tree(request.output, tree_columns_.mask);
  if (!request.layout.columns.empty() && rule_.may_be_split(root) && !rule_.is_full(1))
    level_.push_back({0});
}

// Returns the leaves that have a split worth making. The span is valid until the next call.
std::span<const std::uint32_t> GrowingTree::search_batch() {
  if (searched_ == level_.size()) {
    move_rows();
    level_.swap(next_level_);
    next_level_.clear();
    searched_ = 0;
  }
  enter(request_.timeline, Phase::kHistograms);
  batch_.clear();
  masks_in_use_ = 0;
  while (searched_ < level_.size() && batch_.size() < request_.limits.batch) {
    const auto [node, sibling, parent_histogram] = level_[searched_++];
    batch_.push_back({describe(node, new_histogram())});
    if (sibling == 0) continue;
    batch_.back().derived = describe(sibling, parent_histogram);
    --kept_histograms_;
  }
  std::vector<Split> splits = device_.find_splits(batch_, rule_.split, group_);

  // Record a left child before its sibling, whichever of them was built from its rows.
  worth_splitting_.clear();
  for (std::size_t i = 0; i < batch_.size(); ++i) {
    const auto& [built, derived] = batch_[i];
    if (derived && derived->node < built.node) record(*derived, splits[2 * i + 1]);
    record(built, splits[2 * i]);
    if (derived && derived->node > built.node) record(*derived, splits[2 * i + 1]);
  }
  return worth_splitting_;
}

bool GrowingTree::split_needs_search(std::uint32_t node) const {
  const auto [left, right] = children_of(node);
  return rule_.may_be_split(left) || rule_.may_be_split(right);
}

void GrowingTree::split(std::uint32_t node) {
  const ChildStates children = children_of(node);
  const std::uint32_t left = add_leaf(children.left, node);
  add_leaf(children.right, node);
  const NodeInfo& info = info_[node];
  Node& made = tree_.nodes[node];
  rule_.make_split(made, info.state, info.best.candidate, left,
                   request_.layout.columns[info.column], request_.layout.cuts.data());
  if (made.categorical) {
    const std::vector<std::uint16_t>& listed = info.best.categories;
    made.first_category = static_cast<std::uint32_t>(tree_.categories.size());
    made.category_count = static_cast<std::uint32_t>(listed.size());
    tree_.categories.insert(tree_.categories.end(), listed.begin(), listed.end());
    std::sort(tree_.categories.begin() + made.first_category, tree_.categories.end());
  }
  just_split_.push_back(node);
  plan_children(left, children, info.histogram);
}

void GrowingTree::grow_by_levels() {
  const auto full = [&] { return rule_.is_full(tree_.nodes.size()); };
  while (!full() && has_unsearched()) {
    for (const std::uint32_t node : search_batch()) {
      if (!full()) split(node);
    }
  }
}

void GrowingTree::search_all() {
  while (has_unsearched()) search_batch();
}

bool GrowingTree::expand(std::uint32_t node, std::uint32_t number_of_left) {
  std::uint32_t left = tree_.nodes[node].left;
  if (tree_.nodes[node].is_leaf()) {
    split(node);
    left = tree_.nodes[node].left;
  } else if (samples_by_node() && info_[left].number != number_of_left) {
    // The parent's histogram was consumed by subtraction, so both children are built from rows.
    forget_search(left);
    forget_search(left + 1);
    plan_children(left, children_of(node), std::nullopt);
  } else {
    return false;
  }
  info_[left].number = number_of_left;
  info_[left + 1].number = number_of_left + 1;
  return true;
}

void GrowingTree::cancel_split(std::uint32_t node) {
  const float value = as_leaf(node).value;
  for (std::vector<std::uint32_t> below = {node}; !below.empty();) {
    Node& next = tree_.nodes[below.back()];
    below.pop_back();
    if (next.is_leaf()) {
      next.value = next.weight = value;
    } else {
      below.insert(below.end(), {next.left, next.right});
    }
  }
}

Tree GrowingTree::finish() {
  move_rows();
  enter(request_.timeline, Phase::kMargins);
  device_.finish_tree(tree_);
  return std::move(tree_);
}

std::uint32_t GrowingTree::add_leaf(const NodeState& state, std::uint32_t parent) {
  const auto node = static_cast<std::uint32_t>(tree_.nodes.size());
  tree_.nodes.push_back(rule_.leaf(state));
  info_.push_back({.state = state, .parent = parent, .number = node});
  return node;
}

ChildStates GrowingTree::children_of(std::uint32_t node) const {
  const NodeInfo& info = info_[node];
  const std::int8_t direction =
      rule_.split.monotone ? request_.constraints.directions()[info.column] : std::int8_t{0};
  return rule_.children(info.state, info.best.candidate, direction);
}

void GrowingTree::plan_children(std::uint32_t left, const ChildStates& children,
                                std::optional<std::uint32_t> parent_histogram) {
  const std::uint32_t right = left + 1;
  const bool left_wanted = rule_.may_be_split(children.left);
  const bool right_wanted = rule_.may_be_split(children.right);
  if (!parent_histogram) {
    if (left_wanted) next_level_.push_back({left});
    if (right_wanted) next_level_.push_back({right});
  } else if (left_wanted || right_wanted) {
    next_level_.push_back(children.right_is_smaller() ? Build{right, left, *parent_histogram}
                                                      : Build{left, right, *parent_histogram});
  } else {
    release_histogram(*parent_histogram);
  }
}

void GrowingTree::forget_search(std::uint32_t node) {
  info_[node].gain = 0;
  if (const auto histogram = std::exchange(info_[node].histogram, std::nullopt))
    release_histogram(*histogram);
}

void GrowingTree::release_histogram(std::uint32_t histogram) {
  free_histograms_.push_back(histogram);
  --kept_histograms_;
}

void GrowingTree::move_rows() {
  if (just_split_.empty()) return;
  enter(request_.timeline, Phase::kPartitioning);
  device_.split_rows(tree_, just_split_);
  just_split_.clear();
}

std::uint32_t GrowingTree::new_histogram() {
  if (free_histograms_.empty()) return histograms_++;
  const std::uint32_t histogram = free_histograms_.back();
  free_histograms_.pop_back();
  return histogram;
}

NodeSearch GrowingTree::describe(std::uint32_t node, std::uint32_t histogram) {
  const NodeState& state = info_[node].state;
  NodeSearch search{node, histogram, state.total, rule_.may_be_split(state), {}, state.limits};
  if (search.wanted) search.allowed = allowed_columns(node);
  return search;
}

void GrowingTree::record(const NodeSearch& searched, Split& best) {
  NodeInfo& info = info_[searched.node];
  const double gain = rule_.gain(info.state, best.candidate);
  if (rule_.is_worth_making(best.candidate, gain)) {
    info.gain = gain;
    info.column = request_.layout.column_of(best.candidate.feature);
    info.best = std::move(best);
    worth_splitting_.push_back(searched.node);
    if (kept_histograms_ < request_.limits.kept) {
      ++kept_histograms_;
      info.histogram = searched.histogram;
    }
  }
  if (!info.histogram) free_histograms_.push_back(searched.histogram);
}

const ColumnSet& GrowingTree::columns_of_level(std::uint32_t depth) {
  if (request_.params.colsample_bylevel == 1) return tree_columns_;
  for (auto next = static_cast<std::uint32_t>(level_columns_.size()); next <= depth; ++next) {
    level_columns_.push_back(
        sampler_.sample(tree_columns_, request_.params.colsample_bylevel, keys_.of_level(next)));
  }
  return level_columns_[depth];
}

std::span<const std::uint8_t> GrowingTree::allowed_columns(std::uint32_t node) {
  const ColumnSet& of_level = columns_of_level(info_[node].state.depth);
  std::span<const std::uint8_t> sampled = of_level.mask;
  if (samples_by_node()) {
    ColumnMask& own = new_mask();
    sampler_.sample_mask(of_level, request_.params.colsample_bynode,
                         keys_.of_node(info_[node].number), own);
    sampled = own;
  }
  if (node == 0 || !request_.constraints.limits_interactions()) return sampled;
  path_.clear();
  for (std::uint32_t at = node; at != 0; at = info_[at].parent)
    path_.push_back(info_[info_[at].parent].column);
  ColumnMask& allowed = new_mask();
  request_.constraints.allow_after(path_, sampled, allowed);
  return allowed;
}

// Spans of earlier masks stay valid when `masks_` grows, since moving a vector keeps its buffer.
ColumnMask& GrowingTree::new_mask() {
  if (masks_in_use_ == masks_.size()) masks_.emplace_back();
  return masks_[masks_in_use_++];
}

}  // namespace treering
