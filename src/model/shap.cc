// For a feature j on the path to a leaf, let z be the share of the cover that passes its splits,
// and o be 1 if the row passes them and else 0. With f_j(t) = z + (o - z) t, the leaf gives to i
//
//   value * integral over [0, 1] of (f_i' / f_i) * product of all f_j,
//
// and a pair the like with both slopes f'/f, halved. The integrands are polynomials, so a Gauss
// rule is exact. A slope is the sum of its changes along the path, so each edge is settled once for
// all the leaves below it (as in Linear TreeShap, Yu et al., 2022). A row costs nodes * depth / 2.

#include "model/shap.h"

#include <algorithm>
#include <map>
#include <vector>

#include "base/error.h"
#include "model/gauss_rule.h"
#include "model/tree_walk.h"

namespace treering {
namespace {

// Exact for 256 distinct features on one path. Beyond that the error stays below float32's into the
// thousands.
constexpr std::size_t kMaxPoints = 128;
// A walk keeps a sample for each level and point. Pairs cost the square of the depth.
constexpr std::size_t kMaxSamples = 1U << 21;
constexpr std::size_t kMaxDepthForPairs = 4096;

// The way into a node.
struct Edge {
  const Node* split = nullptr;
  const Node* node = nullptr;
  std::size_t depth = 0;
  std::size_t earlier = 0;  // the depth of the last edge above on this feature, or 0
  double share = 1;         // of the split's cover
  double passing = 1;       // z
  bool left = false;
};

struct PreparedTree {
  const Tree* tree = nullptr;
  std::vector<double> means;  // by node
  std::vector<Edge> edges;    // depth first
  std::size_t depth = 0;
  std::size_t distinct = 0;  // the most features on one path
  const GaussRule* rule = nullptr;
};

double left_share(const Tree& tree, const Node& split) {
  const double left = std::max(tree.nodes[split.left].cover, 0.0F);
  const double both = left + std::max(tree.nodes[split.right].cover, 0.0F);
  return both > 0 ? left / both : 0.5;
}

std::vector<double> node_means(const Tree& tree) {
  std::vector<double> means(tree.nodes.size());
  walk_tree(
      tree,
      [&](std::uint32_t id, const Node& node, std::size_t /*depth*/) { means[id] = node.value; },
      [&](std::uint32_t id, std::size_t /*depth*/) {
        const Node& node = tree.nodes[id];
        const double share = left_share(tree, node);
        means[id] = share * means[node.left] + (1 - share) * means[node.right];
      });
  return means;
}

void list_edges(PreparedTree& prepared) {
  const Tree& tree = *prepared.tree;
  std::vector<Edge> path = {{.node = tree.nodes.data()}};
  std::map<std::uint32_t, std::size_t> latest;  // by feature, the depth of its last edge
  walk_tree(tree, [&](std::uint32_t id, const Node& node, std::size_t depth) {
    if (depth == 0) return;
    for (; path.size() > depth; path.pop_back()) {
      const Edge& done = path.back();
      latest[done.split->feature] = done.earlier;
      if (done.earlier == 0) latest.erase(done.split->feature);
    }
    const Node& split = *path.back().node;
    const bool left = split.left == id;
    const double share = left ? left_share(tree, split) : 1 - left_share(tree, split);
    const std::size_t earlier = std::exchange(latest[split.feature], depth);
    path.push_back({&split, &node, depth, earlier, share, share * path[earlier].passing, left});
    prepared.edges.push_back(path.back());
    prepared.depth = std::max(prepared.depth, depth);
    prepared.distinct = std::max(prepared.distinct, latest.size());
  });
}

// One output's sums for one row: a line of contributions, or a square of interactions.
struct Sums {
  double* data;
  std::size_t line;  // 0 without pairs

  void add(std::size_t feature, double value) const { data[feature * (line + 1)] += value; }

  void add_pair(std::size_t a, std::size_t b, double value) const {
    data[a * line + b] += value;
    data[b * line + a] += value;
    add(a, -value);
    add(b, -value);
  }
};

void add_approximate(const PreparedTree& prepared, const float* row, Sums sums) {
  const Tree& tree = *prepared.tree;
  for (std::uint32_t at = 0; !tree.nodes[at].is_leaf();) {
    const Node& node = tree.nodes[at];
    const bool left = node.sends_left(row[node.feature], tree.categories.data());
    const std::uint32_t next = left ? node.left : node.right;
    sums.add(node.feature, prepared.means[next] - prepared.means[at]);
    at = next;
  }
}

class ExactWalk {
 public:
  void add(const PreparedTree& prepared, const float* row, Sums sums) {
    if (prepared.edges.empty()) return;
    rule_ = prepared.rule;
    points_ = rule_->points.size();
    if (path_.size() <= prepared.depth) path_.resize(prepared.depth + 1);
    samples_.resize(std::max(samples_.size(), (prepared.depth + 1) * points_));
    for (std::size_t k = 0; k < points_; ++k) samples_[k] = {.product = rule_->weights[k]};
    std::size_t depth = 0;
    for (const Edge& edge : prepared.edges) {
      for (; depth >= edge.depth; --depth) leave(depth, sums);
      const Node& split = *edge.split;
      enter(edge,
            split.sends_left(row[split.feature], prepared.tree->categories.data()) == edge.left);
      depth = edge.depth;
    }
    for (; depth > 0; --depth) leave(depth, sums);
  }

 private:
  struct Level {
    std::uint32_t feature = 0;
    bool passes = true;  // o
  };

  // At one level and one point of the rule.
  struct Sample {
    double product = 1;  // the point's weight times every f so far
    double inverse = 1;  // 1 / f, if the row passes
    double slope = 0;
    double change = 0;  // in the slope, since the feature's last edge
    double below = 0;   // the sum over leaves of value * product
  };

  Sample* at(std::size_t depth) { return samples_.data() + depth * points_; }

  void enter(const Edge& edge, bool taken) {
    const bool passed = path_[edge.earlier].passes;
    path_[edge.depth] = {edge.split->feature, passed && taken};
    const double value = edge.node->is_leaf() ? edge.node->value : 0;
    const double z = edge.passing;
    const Sample* const above = at(edge.depth - 1);
    const Sample* const earlier = at(edge.earlier);
    Sample* const here = at(edge.depth);
    for (std::size_t k = 0; k < points_; ++k) {
      const double t = rule_->points[k];
      Sample& sample = here[k];
      if (!passed) {
        sample.product = above[k].product * edge.share;
        sample.slope = earlier[k].slope;
      } else if (taken) {
        const double f = z + (1 - z) * t;
        sample.inverse = 1 / f;
        sample.product = above[k].product * earlier[k].inverse * f;
        sample.slope = (1 - z) * sample.inverse;
      } else {
        sample.product = above[k].product * earlier[k].inverse * z * (1 - t);
        sample.slope = 1 / (t - 1);
      }
      sample.change = sample.slope - earlier[k].slope;
      sample.below = value * sample.product;
    }
  }

  void leave(std::size_t depth, Sums sums) {
    const std::uint32_t feature = path_[depth].feature;
    const Sample* const here = at(depth);
    Sample* const above = at(depth - 1);
    double sum = 0;
    for (std::size_t k = 0; k < points_; ++k) {
      sum += here[k].below * here[k].change;
      above[k].below += here[k].below;
    }
    sums.add(feature, sum);
    if (sums.line == 0) return;
    for (std::size_t other = 1; other < depth; ++other) {
      if (path_[other].feature == feature) continue;
      double pair = 0;
      for (std::size_t k = 0; k < points_; ++k)
        pair += here[k].below * here[k].change * at(other)[k].change;
      sums.add_pair(feature, path_[other].feature, pair / 2);
    }
  }

  const GaussRule* rule_ = nullptr;
  std::size_t points_ = 0;
  std::vector<Level> path_;
  std::vector<Sample> samples_;
};

}  // namespace

struct Explainer::State {
  std::size_t features;
  bool approximate;
  std::vector<PreparedTree> trees;
  std::map<std::size_t, GaussRule> rules;

  void explain(const Rows& rows, Scores<const float> base_margins, bool pairs,
               std::span<float> out) const {
    const std::size_t line = pairs ? features + 1 : 0;
    const std::size_t per_output = (features + 1) * std::max<std::size_t>(line, 1);
    std::vector<double> all(per_output * base_margins.outputs);
    const auto sums_of = [&](std::size_t output) { return Sums{&all[output * per_output], line}; };
    std::vector<float> values(features);
    ExactWalk walk;
    for (std::size_t row = 0; row < rows.count; ++row) {
      std::ranges::fill(values, kMissing);
      rows.for_each(row, 0, features, [&](std::size_t i, float value) { values[i] = value; });
      std::ranges::fill(all, 0.0);
      for (std::size_t k = 0; k < base_margins.outputs; ++k)
        sums_of(k).add(features, base_margins.output(k)[row]);
      for (const PreparedTree& tree : trees) {
        const Sums sums = sums_of(tree.tree->output);
        sums.add(features, tree.means[0]);
        if (approximate) {
          add_approximate(tree, values.data(), sums);
        } else {
          walk.add(tree, values.data(), sums);
        }
      }
      std::ranges::transform(all, out.subspan(row * all.size()).begin(),
                             [](double sum) { return static_cast<float>(sum); });
    }
  }
};

Explainer::Explainer(std::span<const Tree> trees, std::size_t features, bool approximate) {
  auto state = std::make_unique<State>(State{features, approximate});
  state->trees.reserve(trees.size());
  for (const Tree& tree : trees) {
    if (!tree.nodes[0].is_leaf() && tree.nodes[0].cover == 0) {
      refuse("contributions need the trees' covers (sum_hessian), which this model does not have");
    }
    PreparedTree& prepared = state->trees.emplace_back(PreparedTree{&tree, node_means(tree)});
    if (approximate) continue;
    list_edges(prepared);
    const std::size_t points = std::min((prepared.distinct + 1) / 2, kMaxPoints);
    if (prepared.depth * points > kMaxSamples) {
      refuse(
          "a tree of depth {} is too deep for exact contributions; use approx_contribs in Python",
          prepared.depth);
    }
    prepared.rule = &state->rules.try_emplace(points, points).first->second;
  }
  state_ = std::move(state);
}

Explainer::~Explainer() = default;

void Explainer::contributions(const Rows& rows, Scores<const float> base_margins,
                              std::span<float> out) const {
  state_->explain(rows, base_margins, false, out);
}

void Explainer::interactions(const Rows& rows, Scores<const float> base_margins,
                             std::span<float> out) const {
  for (const PreparedTree& tree : state_->trees) {
    if (tree.depth <= kMaxDepthForPairs) continue;
    refuse("a tree of depth {} is too deep for interactions; ask for contributions instead",
           tree.depth);
  }
  state_->explain(rows, base_margins, true, out);
}

}  // namespace treering
