#pragma once

// The host's view of a tree while it grows. GrowingTree asks the Device for the best splits of its
// leaves, in batches, and makes the splits that the growth policy picks. It decides which
// histograms are built from rows, which are derived by subtraction, and which columns a node may
// use.

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "collective/group.h"
#include "learn/device.h"
#include "learn/params/params.h"
#include "learn/timeline.h"
#include "learn/tree/constraints.h"
#include "learn/tree/histogram_limits.h"
#include "learn/tree/node_rule.h"
#include "learn/tree/sampling.h"

namespace treering {

struct TreeRequest {
  const Params& params;
  const Constraints& constraints;
  const BinLayout& layout;
  std::size_t round = 0;
  std::uint32_t output = 0;
  std::size_t draw = 0;  // distinguishes the trees of a round, for sampling columns
  GradientScale scale;
  GradientSum total;  // the root's sum over all workers
  Timeline* timeline = nullptr;
  HistogramLimits limits;  // from the budget that the ranks agreed on
  double smallest_gain = 0;
};

class GrowingTree {
 public:
  // Starts a tree of one leaf on the device. All arguments must outlive this object.
  GrowingTree(const TreeRequest& request, Device& device, Group& group);

  // Nodes are numbered in the order in which their parents were split.
  const Tree& tree() const { return tree_; }
  const NodeRule& rule() const { return rule_; }

  // Returns true if a leaf that may be split has not been searched yet.
  bool has_unsearched() const { return searched_ < level_.size() || !next_level_.empty(); }

  // Collective. Searches all such leaves, in as few batches as the limits allow.
  void search_all();

  // Collective. Makes every split that is worth making, level by level, until the tree is full.
  void grow_by_levels();

  // Returns the gain of the node's best split, or 0 if it is unsearched or not worth splitting.
  double gain(std::uint32_t node) const { return info_[node].gain; }

  // Returns true if splitting the node, which must have a gain, gives a child that needs a search.
  bool split_needs_search(std::uint32_t node) const;

  // Returns true under colsample_bynode. A node's columns, and so its best split, then depend on
  // its number in the finished tree.
  bool samples_by_node() const { return request_.params.colsample_bynode < 1; }

  // Makes the best split of a node that has a gain, if that is not done yet, and gives the children
  // their numbers in the finished tree. Under colsample_bynode, children that were searched with
  // other numbers are queued for a new search; they must still be leaves. Returns true if the
  // children are new or were queued again.
  bool expand(std::uint32_t node, std::uint32_t number_of_left);

  // Returns the node as it was before it was split.
  Node as_leaf(std::uint32_t node) const { return rule_.leaf(info_[node].state); }

  // Gives every leaf below `node` the value that `node` had as a leaf, so that a speculative split
  // has no effect on the margins.
  void cancel_split(std::uint32_t node);

  // Adds the leaves to the device's margins, and moves the tree out.
  Tree finish();

 private:
  struct NodeInfo {
    NodeState state;
    Split best;
    double gain = 0;
    std::uint32_t parent = 0;
    std::uint32_t number = 0;                // in the finished tree; seeds its column sample
    std::uint32_t column = 0;                // of the best split
    std::optional<std::uint32_t> histogram;  // set if it is kept for subtraction
  };

  // A node whose histogram must be built from its rows.
  struct Build {
    std::uint32_t node = 0;
    std::uint32_t sibling = 0;  // if not 0, it is derived by subtraction from `parent_histogram`
    std::uint32_t parent_histogram = 0;
  };

  std::span<const std::uint32_t> search_batch();
  void split(std::uint32_t node);
  std::uint32_t add_leaf(const NodeState& state, std::uint32_t parent);
  ChildStates children_of(std::uint32_t node) const;
  void plan_children(std::uint32_t left, const ChildStates& children,
                     std::optional<std::uint32_t> parent_histogram);
  void forget_search(std::uint32_t node);
  void release_histogram(std::uint32_t histogram);
  void move_rows();
  std::uint32_t new_histogram();
  NodeSearch describe(std::uint32_t node, std::uint32_t histogram);
  void record(const NodeSearch& searched, Split& best);
  const ColumnSet& columns_of_level(std::uint32_t depth);
  std::span<const std::uint8_t> allowed_columns(std::uint32_t node);
  ColumnMask& new_mask();

  const TreeRequest& request_;
  Device& device_;
  Group& group_;
  const NodeRule rule_;

  Tree tree_;
  std::vector<NodeInfo> info_;  // by node
  std::vector<Build> level_;    // nodes whose rows are already partitioned
  std::size_t searched_ = 0;    // how many of `level_` have been searched
  std::vector<Build> next_level_;
  std::vector<std::uint32_t> just_split_;  // nodes whose rows are not yet partitioned

  std::uint32_t histograms_ = 0;
  std::vector<std::uint32_t> free_histograms_;
  std::size_t kept_histograms_ = 0;

  const ColumnKeys keys_;
  ColumnSampler sampler_;
  const ColumnSet tree_columns_;
  std::deque<ColumnSet> level_columns_;  // by depth

  // Scratch space that every batch reuses.
  std::vector<HistogramTask> batch_;
  std::vector<std::uint32_t> worth_splitting_;
  std::vector<ColumnMask> masks_;
  std::size_t masks_in_use_ = 0;
  std::vector<std::uint32_t> path_;
};

}  // namespace treering
