#include "learn/tree/lossguide.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace treering {
namespace {

// On dense tables, a tree of 255 leaves and some 15 levels takes 254 batches without speculation.
// With it:
//
//   reach   batches   splits made in vain   more rows summed
//   1/16    90        under 1%              under 1%
//   1/4     40        4%                    under 1%
//   1/2     25        17%                   2%
//   1       16        70%                   6%
//
// The cost of a wasted split is proportional to a histogram's size, so the reach is shorter where
// histograms are large.
struct Reach {
  double usual;
  double with_large_histograms;
};
constexpr Reach kReachOfCpuWorkers{0.25, 0.0625};
constexpr Reach kReachOfGpus{1, 0.5};
constexpr std::size_t kLargeHistogramBytes = std::size_t{2} << 20;

// Under colsample_bynode, a wrongly guessed node number costs a second pass over the node's rows,
// so only a few small nodes are split speculatively. The trees above then take about 110 batches,
// and sum 35% more rows.
constexpr std::size_t kMostSplitsWithGuesses = 4;
constexpr float kMaxCoverFractionToGuess = 1.0F / 16;

// How far to speculate.
struct Speculation {
  // A leaf is split speculatively if, by the gains known so far, its turn comes within this
  // fraction of the splits that max_leaves still allows. A leaf beyond 1 could never be committed.
  double reach = 0;
  std::size_t most_splits = 1;  // in one batch, including the best leaf's
};

Speculation choose_speculation(const TreeRequest& request, std::size_t workers) {
  const HistogramLimits& limits = request.limits;
  const bool guesses = request.params.colsample_bynode < 1;
  // A single CPU process has no latency to hide, and CPU workers save less than wrong guesses cost.
  if (!limits.gains_from_speculation && (workers == 1 || guesses)) return {};
  const Reach reach = limits.gains_from_speculation ? kReachOfGpus : kReachOfCpuWorkers;
  const bool large = request.layout.slots * sizeof(GradientSum) >= kLargeHistogramBytes;
  return {large ? reach.with_large_histograms : reach.usual,
          guesses ? std::min(limits.batch, kMostSplitsWithGuesses) : limits.batch};
}

// A priority queue that gives the best-first order of splits, as far as the gains are known.
class SplitOrder {
 public:
  explicit SplitOrder(const GrowingTree& growing) { offer(growing, 0, 0); }

  bool empty() const { return heap_.empty(); }
  std::uint32_t next() const { return heap_.front().node; }
  std::uint32_t splits() const { return splits_; }

  // Returns the number that the next node's left child gets in the finished tree.
  std::uint32_t next_number() const { return 2 * splits_ + 1; }

  // Counts the next node's split as made, without queueing its children.
  void skip() {
    std::ranges::pop_heap(heap_, comes_later);
    heap_.pop_back();
    ++splits_;
  }

  // Does the same as `skip`, but queues the children whose gains are known.
  void advance(const GrowingTree& growing) {
    const Node& node = growing.tree().nodes[next()];
    const std::uint32_t number = next_number();
    skip();
    if (node.is_leaf()) return;
    offer(growing, node.left, number);
    offer(growing, node.right, number + 1);
  }

 private:
  struct Entry {
    double gain = 0;
    std::uint32_t number = 0;  // in the finished tree; the lower number wins a tie
    std::uint32_t node = 0;    // in the growing tree
  };

  static constexpr auto comes_later = [](const Entry& a, const Entry& b) {
    return a.gain != b.gain ? a.gain < b.gain : a.number > b.number;
  };

  void offer(const GrowingTree& growing, std::uint32_t node, std::uint32_t number) {
    if (growing.gain(node) == 0) return;
    heap_.push_back({growing.gain(node), number, node});
    std::ranges::push_heap(heap_, comes_later);
  }

  std::vector<Entry> heap_;
  std::uint32_t splits_ = 0;
};

bool is_heavy(const Tree& tree, std::uint32_t node) {
  return tree.nodes[node].cover > kMaxCoverFractionToGuess * tree.nodes[0].cover;
}

bool max_leaves_can_bind(const NodeRule& rule) {
  if (rule.max_leaves == UINT32_MAX) return false;
  return rule.max_depth >= 32 || rule.max_leaves < 1U << rule.max_depth;
}

// Splits the leaves that are likely to follow `order.next()`, which has been split already.
void speculate(GrowingTree& growing, const SplitOrder& order, const Speculation& speculation) {
  const std::size_t max_leaves = growing.rule().max_leaves;
  const std::size_t uncommitted = growing.tree().nodes.size() / 2 - order.splits();
  const std::size_t most_uncommitted = (kMaxSpeculationFactor - 1) * max_leaves;
  if (uncommitted >= most_uncommitted) return;
  std::size_t room = std::min(speculation.most_splits - 1, most_uncommitted - uncommitted);

  // The children of the tree's last split need no search.
  const std::size_t searches_left = max_leaves - 2 - order.splits();
  const auto reach =
      static_cast<std::size_t>(speculation.reach * static_cast<double>(searches_left));
  if (room == 0 || reach < 2) return;
  SplitOrder forecast = order;
  while (room > 0 && !forecast.empty() && forecast.splits() < order.splits() + reach) {
    const std::uint32_t node = forecast.next();
    if (node != order.next() && growing.samples_by_node() && is_heavy(growing.tree(), node)) return;
    if (growing.split_needs_search(node) && growing.expand(node, forecast.next_number())) --room;
    // Partitioning cannot be undone, so a node that was searched with a guessed number is not
    // split.
    if (growing.samples_by_node()) {
      forecast.skip();
    } else {
      forecast.advance(growing);
    }
  }
}

// Returns the nodes whose splits are committed, in order.
std::vector<std::uint32_t> grow_best_first(GrowingTree& growing, const Speculation& speculation) {
  growing.search_all();
  std::vector<std::uint32_t> committed;
  for (SplitOrder order(growing); !order.empty(); order.advance(growing)) {
    const std::uint32_t node = order.next();
    growing.expand(node, order.next_number());
    committed.push_back(node);
    if (growing.rule().is_full(2 * committed.size() + 1)) break;
    if (!growing.has_unsearched()) continue;
    speculate(growing, order, speculation);
    growing.search_all();
  }
  return committed;
}

// Returns the tree that has only the committed splits, and cancels the others in `growing`.
Tree keep_committed(GrowingTree& growing, std::span<const std::uint32_t> committed) {
  const Tree& grown = growing.tree();
  Tree tree{.output = grown.output};
  tree.nodes.reserve(2 * committed.size() + 1);
  // Maps a node of `grown` to its node in `tree`.
  std::vector<std::uint32_t> numbers(grown.nodes.size());
  std::vector<std::uint32_t> origins;  // the inverse of `numbers`
  const auto add_leaf = [&](std::uint32_t node) {
    tree.nodes.push_back(growing.as_leaf(node));
    origins.push_back(node);
    return numbers[node] = static_cast<std::uint32_t>(origins.size() - 1);
  };
  add_leaf(0);
  for (const std::uint32_t node : committed) {
    Node split = grown.nodes[node];
    split.left = add_leaf(split.left);
    split.right = add_leaf(split.right);
    if (split.categorical) {
      const std::span<const std::uint32_t> listed = grown.categories_of(split);
      split.first_category = static_cast<std::uint32_t>(tree.categories.size());
      tree.categories.insert(tree.categories.end(), listed.begin(), listed.end());
    }
    tree.nodes[numbers[node]] = split;
  }
  for (std::size_t number = 0; number < origins.size(); ++number) {
    if (tree.nodes[number].is_leaf() && !grown.nodes[origins[number]].is_leaf())
      growing.cancel_split(origins[number]);
  }
  return tree;
}

}  // namespace

Tree grow_lossguide(GrowingTree& growing, const TreeRequest& request, std::size_t workers) {
  // In this case every worthwhile split is committed in the end, so only their order is unknown.
  if (!max_leaves_can_bind(growing.rule()) && !growing.samples_by_node()) growing.grow_by_levels();
  return keep_committed(growing, grow_best_first(growing, choose_speculation(request, workers)));
}

}  // namespace treering
