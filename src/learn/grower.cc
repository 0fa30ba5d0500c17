#include "learn/grower.h"

#include <algorithm>
#include <deque>
#include <map>

#include "learn/node_rule.h"
#include "learn/sampling.h"

namespace treering {
namespace {

class Grower {
 public:
  Grower(const TreeRequest& request, const Params& params, const Constraints& constraints,
         const BinLayout& layout, Device& device, Group& group)
      : request_(request),
        params_(params),
        constraints_(constraints),
        layout_(layout),
        device_(device),
        group_(group),
        rule_(make_node_rule(params, request.scale)),
        keys_(params.seed, request.round, request.draw),
        tree_{.output = request.output} {}

  Tree grow() {
    add_leaf({request_.total}, 0);
    tree_columns_ = sample_columns(layout_, {}, params_.colsample_bytree, keys_.of_tree());
    device_.start_tree(request_.output, tree_columns_);
    if (!layout_.columns.empty() && may_be_split(0)) pending_.push_back({0});
    const std::size_t batch = request_.limits.batch;
    while (!full() && !(pending_.empty() && waiting_.empty())) {
      enter(request_.timeline, Phase::kHistograms);
      const std::vector<Pending> level = std::exchange(pending_, {});
      for (std::size_t first = 0; first < level.size() && !full(); first += batch) {
        search(std::span(level).subspan(first, std::min(batch, level.size() - first)));
      }
      if (!waiting_.empty()) {
        const Offer best = std::move(waiting_.extract(waiting_.begin()).mapped());
        if (best.histogram) --kept_histograms_;
        apply(best);
      }
      enter(request_.timeline, Phase::kPartitioning);
      device_.split_rows(tree_, std::exchange(just_split_, {}));
    }
    refuse_overflow(tree_, request_.round);
    enter(request_.timeline, Phase::kMargins);
    device_.finish_tree(tree_);
    return std::move(tree_);
  }

 private:
  // A node whose histogram must be built from its rows.
  struct Pending {
    std::uint32_t node = 0;
    std::uint32_t sibling = 0;  // if not 0, it follows by subtraction from `parent_histogram`
    std::uint32_t parent_histogram = 0;
  };

  // A node's best split, if it is worth making.
  struct Offer {
    std::uint32_t node = 0;
    double gain = 0;
    Split split;
    std::optional<std::uint32_t> histogram;
  };

  bool full() const { return rule_.is_full(tree_.nodes.size()); }
  bool may_keep_histogram() const { return kept_histograms_ < request_.limits.kept; }
  bool may_be_split(std::uint32_t node) const { return rule_.may_be_split(states_[node]); }

  std::uint32_t new_histogram() {
    if (free_histograms_.empty()) return histograms_++;
    const std::uint32_t histogram = free_histograms_.back();
    free_histograms_.pop_back();
    return histogram;
  }

  std::uint32_t add_leaf(const NodeState& state, std::uint32_t parent) {
    tree_.nodes.push_back(rule_.leaf(state));
    parents_.push_back(parent);
    states_.push_back(state);
    return static_cast<std::uint32_t>(tree_.nodes.size() - 1);
  }

  // A node's own mask goes into `masks`.
  std::span<const std::uint8_t> allowed_columns(std::uint32_t node, std::deque<ColumnMask>& masks) {
    const std::uint32_t depth = states_[node].depth;
    const ColumnMask* mask = &tree_columns_;
    if (params_.colsample_bylevel < 1) {
      while (level_columns_.size() <= depth) {
        level_columns_.push_back(
            sample_columns(layout_, tree_columns_, params_.colsample_bylevel,
                           keys_.of_level(static_cast<std::uint32_t>(level_columns_.size()))));
      }
      mask = &level_columns_[depth];
    }
    if (params_.colsample_bynode < 1) {
      mask = &masks.emplace_back(
          sample_columns(layout_, *mask, params_.colsample_bynode, keys_.of_node(node)));
    }
    if (node == 0 || !constraints_.limits_interactions()) return *mask;
    std::vector<std::uint32_t> path;
    for (std::uint32_t at = node; at != 0; at = parents_[at])
      path.push_back(layout_.column_of(tree_.nodes[parents_[at]].feature));
    return masks.emplace_back(constraints_.allowed_after(path, *mask));
  }

  void search(std::span<const Pending> pending) {
    std::deque<ColumnMask> masks;
    const auto describe = [&](std::uint32_t node, std::uint32_t histogram) {
      NodeSearch described{node, histogram,           states_[node].total, may_be_split(node),
                           {},   states_[node].limits};
      if (described.wanted) described.allowed = allowed_columns(node, masks);
      return described;
    };
    std::vector<HistogramTask> batch;
    for (const auto& [node, sibling, parent_histogram] : pending) {
      batch.push_back({describe(node, new_histogram())});
      if (sibling == 0) continue;
      batch.back().derived = describe(sibling, parent_histogram);
      --kept_histograms_;
    }
    const std::vector<Split> splits = device_.find_splits(batch, rule_.split, group_);

    // Children are numbered in their parents' order, however the level was cut into batches.
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const auto& [built, derived] = batch[i];
      if (derived && derived->node < built.node) weigh(*derived, splits[2 * i + 1]);
      weigh(built, splits[2 * i]);
      if (derived && derived->node > built.node) weigh(*derived, splits[2 * i + 1]);
    }
  }

  void weigh(const NodeSearch& searched, const Split& split) {
    const double gain = rule_.gain(states_[searched.node], split.candidate);
    if (!rule_.is_worth_making(split.candidate, gain) || full()) {
      return free_histograms_.push_back(searched.histogram);
    }
    Offer offer{searched.node, gain, split, searched.histogram};
    if (params_.grow_policy == GrowPolicy::kDepthwise) return apply(offer);
    if (may_keep_histogram()) {
      ++kept_histograms_;
    } else {
      free_histograms_.push_back(searched.histogram);
      offer.histogram.reset();
    }
    waiting_.emplace(std::pair(-gain, searched.node), std::move(offer));
  }

  void apply(const Offer& offer) {
    const NodeState parent = states_[offer.node];
    const Candidate& candidate = offer.split.candidate;
    const std::uint32_t column = layout_.column_of(candidate.feature);
    const std::int8_t direction =
        rule_.split.monotone ? constraints_.directions()[column] : std::int8_t{0};
    const ChildStates children = rule_.children(parent, candidate, direction);
    const std::uint32_t left = add_leaf(children.left, offer.node);
    const std::uint32_t right = add_leaf(children.right, offer.node);
    Node& node = tree_.nodes[offer.node];
    rule_.make_split(node, parent, candidate, left, layout_.columns[column], layout_.cuts.data());
    if (node.categorical) list_categories(node, offer.split);
    just_split_.push_back(offer.node);
    plan_children(left, right, offer.histogram);
  }

  void list_categories(Node& node, const Split& split) {
    node.first_category = static_cast<std::uint32_t>(tree_.categories.size());
    node.category_count = static_cast<std::uint32_t>(split.categories.size());
    tree_.categories.insert(tree_.categories.end(), split.categories.begin(),
                            split.categories.end());
    std::sort(tree_.categories.begin() + node.first_category, tree_.categories.end());
  }

  void plan_children(std::uint32_t left, std::uint32_t right,
                     std::optional<std::uint32_t> parent_histogram) {
    if (parent_histogram && (may_be_split(left) || may_be_split(right)) && may_keep_histogram()) {
      if (ChildStates{states_[left], states_[right]}.right_is_smaller()) std::swap(left, right);
      ++kept_histograms_;
      return pending_.push_back({left, right, *parent_histogram});
    }
    if (parent_histogram) free_histograms_.push_back(*parent_histogram);
    for (const std::uint32_t child : {left, right}) {
      if (may_be_split(child)) pending_.push_back({child});
    }
  }

  const TreeRequest& request_;
  const Params& params_;
  const Constraints& constraints_;
  const BinLayout& layout_;
  Device& device_;
  Group& group_;
  const NodeRule rule_;
  const ColumnKeys keys_;

  Tree tree_;
  std::vector<NodeState> states_;  // by node
  std::vector<std::uint32_t> parents_;
  ColumnMask tree_columns_;
  std::deque<ColumnMask> level_columns_;
  std::vector<Pending> pending_;
  std::map<std::pair<double, std::uint32_t>, Offer> waiting_;  // under lossguide; the best first
  std::vector<std::uint32_t> just_split_;

  std::uint32_t histograms_ = 0;
  std::vector<std::uint32_t> free_histograms_;
  std::size_t kept_histograms_ = 0;
};

}  // namespace

Tree grow_tree(const TreeRequest& request, const Params& params, const Constraints& constraints,
               const BinLayout& layout, Device& device, Group& group) {
  return Grower(request, params, constraints, layout, device, group).grow();
}

void replay_tree(const Tree& tree, Device& device) {
  device.start_tree(tree.output, {});
  for (std::vector<std::uint32_t> level = {0}; !level.empty();) {
    std::erase_if(level, [&](std::uint32_t node) { return tree.nodes[node].is_leaf(); });
    device.split_rows(tree, level);
    for (const std::uint32_t node : std::exchange(level, {})) {
      level.insert(level.end(), {tree.nodes[node].left, tree.nodes[node].right});
    }
  }
  device.finish_tree(tree);
}

}  // namespace treering
