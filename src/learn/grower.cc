#include "learn/grower.h"

#include <algorithm>
#include <deque>
#include <limits>

#include "learn/sampling.h"

namespace treering {
namespace {

constexpr double kSmallestGain = 1e-6;                       // XGBoost's
constexpr std::size_t kBatchBytes = std::size_t{256} << 20;  // histograms built at once
constexpr std::size_t kKeptBytes = std::size_t{512} << 20;   // and kept for their children

// From global values only, since all workers must cut the same batches.
std::size_t histograms_within(std::size_t bytes, const Params& params, const BinLayout& layout) {
  return std::clamp<std::size_t>(bytes / (larger(layout.slots, 1U) * sizeof(GradientSum)), 1,
                                 params.max_cached_hist_node);
}

// Gain and cover are only reported, and JSON has no infinity.
float to_statistic(double value) {
  return static_cast<float>(smaller<double>(value, std::numeric_limits<float>::max()));
}

class Grower {
 public:
  Grower(const TreeRequest& request, const Params& params, const BinLayout& layout, Device& device,
         Group& group)
      : request_(request),
        params_(params),
        layout_(layout),
        device_(device),
        group_(group),
        rule_(params.split_rule(request.scale)),
        tree_{.output = request.output} {}

  Tree grow() {
    device_.start_tree(request_.output);
    add_leaf(request_.total);
    const ColumnMask tree_columns =
        sample_columns(layout_, {}, params_.colsample_bytree, key(Purpose::kTreeColumns));
    if (!layout_.columns.empty() && rule_.may_be_split(request_.total)) next_level_.push_back({0});
    for (; !next_level_.empty(); ++depth_) {
      level_columns_ = sample_columns(layout_, tree_columns, params_.colsample_bylevel,
                                      key(Purpose::kLevelColumns)[depth_]);
      const std::vector<Pending> level = std::exchange(next_level_, {});
      const std::size_t batch = histograms_within(kBatchBytes, params_, layout_);
      for (std::size_t first = 0; first < level.size(); first += batch) {
        search(std::span(level).subspan(first, std::min(batch, level.size() - first)));
      }
      device_.split_rows(tree_, std::exchange(just_split_, {}));
    }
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

  RandomKey key(Purpose purpose) const {
    return random_key(params_.seed, request_.round, purpose)[request_.output];
  }

  std::uint32_t new_histogram() {
    if (free_histograms_.empty()) return histograms_++;
    const std::uint32_t histogram = free_histograms_.back();
    free_histograms_.pop_back();
    return histogram;
  }

  std::uint32_t add_leaf(GradientSum total) {
    const float value = static_cast<float>(rule_.weight(total)) * params_.eta + 0.0F;
    if (!std::isfinite(value)) {
      refuse(
          "a leaf's value overflowed in round {}\n  next: scale the labels down, lower eta, or "
          "raise lambda",
          request_.round);
    }
    tree_.nodes.push_back(
        {.value = value, .cover = to_statistic(rule_.hessian(total)), .weight = value});
    totals_.push_back(total);
    return static_cast<std::uint32_t>(tree_.nodes.size() - 1);
  }

  void search(std::span<const Pending> pending) {
    std::deque<ColumnMask> masks;
    const auto describe = [&](std::uint32_t node, std::uint32_t histogram) {
      NodeSearch described{node, histogram, totals_[node], rule_.may_be_split(totals_[node]),
                           level_columns_};
      if (described.wanted && params_.colsample_bynode < 1) {
        described.allowed = masks.emplace_back(sample_columns(
            layout_, level_columns_, params_.colsample_bynode, key(Purpose::kNodeColumns)[node]));
      }
      return described;
    };
    std::vector<HistogramTask> batch;
    for (const auto& [node, sibling, parent_histogram] : pending) {
      batch.push_back({describe(node, new_histogram())});
      if (sibling == 0) continue;
      batch.back().derived = describe(sibling, parent_histogram);
      --kept_histograms_;
    }
    const std::vector<Split> splits = device_.find_splits(batch, rule_, group_);

    // Children are numbered in their parents' order, however the level was cut into batches.
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const auto& [built, derived] = batch[i];
      if (derived && derived->node < built.node) apply(*derived, splits[2 * i + 1]);
      apply(built, splits[2 * i]);
      if (derived && derived->node > built.node) apply(*derived, splits[2 * i + 1]);
    }
  }

  void apply(const NodeSearch& searched, const Split& split) {
    const double gain = split.candidate.score - rule_.score(searched.total);
    if (!split.candidate.found() || gain <= kSmallestGain || gain < params_.gamma) {
      return free_histograms_.push_back(searched.histogram);
    }
    const std::uint32_t left = add_leaf(split.candidate.left);
    const std::uint32_t right = add_leaf(searched.total - split.candidate.left);
    Node& node = tree_.nodes[searched.node];
    node.left = left;
    node.right = right;
    node.gain = to_statistic(gain);
    node.weight = static_cast<float>(rule_.weight(searched.total)) + 0.0F;
    set_condition(node, split);
    just_split_.push_back(searched.node);
    plan_children(left, right, searched.histogram);
  }

  void set_condition(Node& node, const Split& split) {
    const Candidate& candidate = split.candidate;
    const Column& column = layout_.columns[layout_.column_of_feature[candidate.feature]];
    node.feature = candidate.feature;
    node.default_left = candidate.missing == Missing::kLeft;
    node.categorical = column.categorical;
    if (!column.categorical) {
      node.value = candidate.position == 0 ? std::numeric_limits<float>::lowest()
                                           : layout_.cuts_of(column)[candidate.position - 1];
      return;
    }
    node.value = 0;
    node.first_category = static_cast<std::uint32_t>(tree_.categories.size());
    node.category_count = static_cast<std::uint32_t>(split.categories.size());
    tree_.categories.insert(tree_.categories.end(), split.categories.begin(),
                            split.categories.end());
    std::sort(tree_.categories.begin() + node.first_category, tree_.categories.end());
  }

  void plan_children(std::uint32_t left, std::uint32_t right, std::uint32_t parent_histogram) {
    const auto wanted = [&](std::uint32_t node) {
      return depth_ + 1 != params_.max_depth && rule_.may_be_split(totals_[node]);
    };
    if ((wanted(left) || wanted(right)) &&
        kept_histograms_ < histograms_within(kKeptBytes, params_, layout_)) {
      // Hessians stand in for row counts, which would cost a collective to learn.
      if (totals_[right].hessian < totals_[left].hessian) std::swap(left, right);
      ++kept_histograms_;
      return next_level_.push_back({left, right, parent_histogram});
    }
    free_histograms_.push_back(parent_histogram);
    for (const std::uint32_t child : {left, right}) {
      if (wanted(child)) next_level_.push_back({child});
    }
  }

  const TreeRequest& request_;
  const Params& params_;
  const BinLayout& layout_;
  Device& device_;
  Group& group_;
  const SplitRule rule_;

  Tree tree_;
  std::vector<GradientSum> totals_;  // by node
  std::uint32_t depth_ = 0;
  ColumnMask level_columns_;
  std::vector<Pending> next_level_;
  std::vector<std::uint32_t> just_split_;

  std::uint32_t histograms_ = 0;
  std::vector<std::uint32_t> free_histograms_;
  std::size_t kept_histograms_ = 0;
};

}  // namespace

HistogramLimits histogram_limits(const Params& params, const BinLayout& layout,
                                 std::uint64_t rows) {
  // The nodes that have histograms at one time share no rows.
  std::size_t nodes = rows;
  if (params.max_depth > 0 && params.max_depth < 64) {
    nodes = std::min(nodes, std::size_t{1} << (params.max_depth - 1));
  }
  const std::size_t batch = histograms_within(kBatchBytes, params, layout);
  return {std::min(nodes, batch),
          std::min(nodes, batch + histograms_within(kKeptBytes, params, layout))};
}

Tree grow_tree(const TreeRequest& request, const Params& params, const BinLayout& layout,
               Device& device, Group& group) {
  return Grower(request, params, layout, device, group).grow();
}

void replay_tree(const Tree& tree, Device& device) {
  device.start_tree(tree.output);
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
