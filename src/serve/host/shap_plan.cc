#include "serve/host/shap_plan.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <utility>

#include "base/error.h"
#include "base/index_set.h"
#include "base/range.h"
#include "model/tree_walk.h"

namespace treering::shap {
namespace {

// With this many points, quadrature is exact for 256 distinct features on one path. With up to some
// thousands, its error stays below that of float32.
constexpr std::size_t kMaxPoints = 128;
// This limits a tree's depth times its points. Interactions cost the square of the depth.
constexpr std::size_t kMaxSamples = 1U << 21;
constexpr std::size_t kMaxDepthForPairs = 4096;
constexpr std::size_t kMaxBlends = 1U << 28;

// Returns the value and the derivative of a Legendre polynomial.
std::pair<double, double> legendre(std::size_t degree, double x) {
  double lower = 1;
  double value = x;
  for (std::size_t i = 1; i < degree; ++i) {
    const auto k = static_cast<double>(i);
    lower = std::exchange(value, ((2 * k + 1) * x * value - k * lower) / (k + 1));
  }
  return {value, static_cast<double>(degree) * (x * value - lower) / (x * x - 1)};
}

// Gauss-Legendre quadrature on [0, 1]. With n points it is exact for degrees below 2n.
struct GaussRule {
  explicit GaussRule(std::size_t count) : points(count), weights(count) {
    constexpr int kNewtonSteps = 8;
    for (std::size_t i = 0; i < count; ++i) {
      const double turn = (static_cast<double>(i) + 0.75) / (static_cast<double>(count) + 0.5);
      // The initial guess is rounded, so that the last bits of the platform's cos do not matter.
      double x = std::round(std::cos(std::numbers::pi * turn) * 0x1p24) * 0x1p-24;
      for (int step = 0; step < kNewtonSteps; ++step) {
        const auto [value, slope] = legendre(count, x);
        x -= value / slope;
      }
      const double slope = legendre(count, x).second;
      points[i] = (1 - x) / 2;
      weights[i] = 1 / ((1 - x * x) * slope * slope);
    }
  }

  std::vector<double> points;
  std::vector<double> weights;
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

// A tree adds at most twice its largest leaf to a feature. That bound sets the fixed-point unit.
std::vector<Output> outputs_of(std::span<const Tree> trees, std::size_t count) {
  std::vector<double> bounds(count);
  for (const Tree& tree : trees) {
    float largest = 0;
    for (const Node& node : tree.nodes) {
      if (node.is_leaf()) largest = std::max(largest, std::abs(node.value));
    }
    bounds[tree.output] += 2.0 * largest;
  }
  std::vector<Output> outputs(count);
  for (std::size_t k = 0; k < count; ++k) {
    if (!std::isfinite(bounds[k])) refuse("contributions need leaves that are finite numbers");
    if (bounds[k] > 0) outputs[k].unit = std::ldexp(1.0, std::ilogb(bounds[k]) + 1 - kTermBits);
  }
  return outputs;
}

class Planner {
 public:
  explicit Planner(Plan& plan) : plan_(plan), inputs_(plan.used), latest_(plan.used.size()) {}

  void add(const Tree& tree) {
    if (!tree.nodes[0].is_leaf() && tree.nodes[0].cover == 0) {
      refuse("contributions need the trees' covers (sum_hessian), which this model does not have");
    }
    const std::vector<double> means = node_means(tree);
    plan_.outputs[tree.output].mean += means[0];
    if (tree.nodes[0].is_leaf()) return;
    first_category_ = static_cast<std::uint32_t>(plan_.categories.size());
    plan_.categories.insert(plan_.categories.end(), tree.categories.begin(), tree.categories.end());
    if (plan_.categories.size() > UINT32_MAX)
      refuse("the trees list too many categories for contributions; use fewer rounds at a time");
    plan_.approximate ? add_means(tree, means) : add_walks(tree);
  }

 private:
  // A split on the path from the root.
  struct Ancestor {
    const Node* node;
    Step step;
    double passing;  // z
    bool went_left = true;
  };

  struct Shape {
    std::size_t depth = 0;
    std::size_t distinct = 0;            // the most features on one path
    std::vector<double> passings = {1};  // each blend's z
  };

  void add_means(const Tree& tree, std::span<const double> means) {
    plan_.walks.push_back({.first = plan_.nodes.size(), .output = tree.output});
    for (std::size_t id = 0; id < tree.nodes.size(); ++id) {
      Node node = tree.nodes[id];
      if (!node.is_leaf()) node.feature = inputs_.place_of(node.feature);
      node.first_category += first_category_;
      plan_.nodes.push_back({node, to_fixed(means[id] / plan_.outputs[tree.output].unit)});
    }
  }

  void add_walks(const Tree& tree) {
    Walk walk{.first = plan_.steps.size(), .output = tree.output};
    const Shape shape = list_steps(tree);
    walk.steps = static_cast<std::uint32_t>(plan_.steps.size() - walk.first);
    const std::size_t needed = std::min((shape.distinct + 1) / 2, kMaxPoints);
    const std::size_t walks = divide_up(needed, kPoints);
    check_size(shape, needed, walks);
    plan_.levels = std::max(plan_.levels, static_cast<std::uint32_t>(shape.depth - 1));
    const GaussRule& rule = rules_.try_emplace(walks, walks * kPoints).first->second;
    for (std::size_t first = 0; first < rule.points.size(); first += kPoints) {
      for (std::size_t k = 0; k < kPoints; ++k)
        walk.weights[k] = rule.weights[first + k] / plan_.outputs[tree.output].unit;
      walk.first_blend = plan_.blends.size();
      plan_.walks.push_back(walk);
      for (const double z : shape.passings) {
        Blend& blend = plan_.blends.emplace_back();
        for (std::size_t k = 0; k < kPoints; ++k) {
          const double t = rule.points[first + k];
          const double inverse = 1 / (z + (1 - z) * t);
          blend.unknown[k] = z * (1 - t) * inverse;
          blend.slope[k] = z * inverse * inverse;
        }
      }
    }
  }

  void check_size(const Shape& shape, std::size_t points, std::size_t walks) const {
    if (shape.depth * points > kMaxSamples) {
      refuse(
          "a tree of depth {} is too deep for exact contributions; use approx_contribs in Python",
          shape.depth);
    }
    if (plan_.layout.pairs && shape.depth > kMaxDepthForPairs) {
      refuse("a tree of depth {} is too deep for interactions; ask for contributions instead",
             shape.depth);
    }
    if (plan_.blends.size() + walks * shape.passings.size() > kMaxBlends) {
      refuse("the model is too large for exact contributions; use approx_contribs in Python");
    }
  }

  Shape list_steps(const Tree& tree) {
    Shape shape;
    std::size_t distinct = 0;
    walk_tree(
        tree,
        [&](std::uint32_t id, const Node& node, std::size_t depth) {
          if (node.is_leaf()) return;
          if (depth > 0 && path_.back().node->right == id) {
            path_.back().went_left = false;
            if (!path_.back().step.left_is_leaf) revisit(Move::kRight);
          }
          arrive(tree, node, shape);
          if (!path_.back().step.repeats) ++distinct;
          shape.distinct = std::max(shape.distinct, distinct);
          shape.depth = std::max(shape.depth, depth + 1);
        },
        [&](std::uint32_t /*id*/, std::size_t /*depth*/) {
          const Step& step = path_.back().step;
          if (step.move != Move::kUp) revisit(Move::kUp);
          latest_[step.input] = step.repeats ? step.earlier + 1 : 0;
          if (!step.repeats) --distinct;
          path_.pop_back();
        });
    return shape;
  }

  void arrive(const Tree& tree, const Node& node, Shape& shape) {
    const Node& left = tree.nodes[node.left];
    const Node& right = tree.nodes[node.right];
    Step step{.share = left_share(tree, node),
              .input = inputs_.place_of(node.feature),
              .threshold = node.value,
              .first_category = first_category_ + node.first_category,
              .category_count = node.category_count,
              .left_leaf = left.value,
              .right_leaf = right.value,
              .depth = static_cast<std::uint32_t>(path_.size()),
              .default_left = node.default_left,
              .categorical = node.categorical,
              .left_is_leaf = left.is_leaf(),
              .right_is_leaf = right.is_leaf()};
    if (!right.is_leaf()) step.move = Move::kRight;
    if (!left.is_leaf()) step.move = Move::kLeft;
    double passing = 1;
    if (const std::uint32_t latest = std::exchange(latest_[step.input], step.depth + 1)) {
      const Ancestor& above = path_[latest - 1];
      passing = above.passing * (above.went_left ? above.step.share : 1 - above.step.share);
      step.repeats = true;
      step.earlier = latest - 1;
      step.left_of_earlier = above.went_left;
      step.blend = static_cast<std::uint32_t>(shape.passings.size());
      shape.passings.push_back(passing);
    }
    path_.push_back({&node, step, passing});
    plan_.steps.push_back(step);
  }

  void revisit(Move move) {
    Step& step = plan_.steps.emplace_back(path_.back().step);
    step.arrives = false;
    step.move = move;
  }

  Plan& plan_;
  IndexSet inputs_;
  std::map<std::size_t, GaussRule> rules_;
  std::uint32_t first_category_ = 0;  // the present tree's offset in `plan_.categories`
  std::vector<Ancestor> path_;
  // For each input: 1 + the depth of its last split on the path, or 0 if it has none.
  std::vector<std::uint32_t> latest_;
};

}  // namespace

Plan::Plan(std::span<const Tree> trees, std::uint32_t features, std::size_t output_count,
           Method method)
    : approximate(method.approximate),
      used(used_features(trees)),
      outputs(outputs_of(trees, output_count)) {
  layout = {static_cast<std::uint32_t>(used.size()), features,
            static_cast<std::uint32_t>(output_count), method.pairs};
  std::size_t node_count = 0;
  for (const Tree& tree : trees) node_count += tree.nodes.size();
  approximate ? nodes.reserve(node_count) : steps.reserve(node_count);
  Planner planner(*this);
  for (const Tree& tree : trees) planner.add(tree);
}

}  // namespace treering::shap
