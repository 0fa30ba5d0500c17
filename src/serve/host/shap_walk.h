#pragma once

// The arithmetic of SHAP values, which the CPU and the GPU share.
//
// Suppose that each feature of a row is known with probability t. A known feature sends the row its
// own way, and an unknown one divides it by the covers. A feature's Shapley value is the integral,
// over t from 0 to 1, of the derivative of the expected leaf by that feature's probability (Owen,
// 1972). A pair's interaction is half the same for the mixed derivative. The integrands are
// polynomials, so a Gauss rule is exact, and one walk of a tree serves four of the rule's points.
//
// At a split, let z be the share of the cover that passes the earlier splits on the same feature.
// If the row passes them too, the feature is unknown there with probability
//
//   u = z (1 - t) / (z + (1 - z) t),
//
// and otherwise u = 1. The left child gets the weight o + u (s - o), where s is its share of the
// cover, and o is 1 if the row goes left and else 0. The split adds to its feature
//
//   the probability of reaching it * the derivative of that weight * (left mean - right mean).
//
// Each such term is rounded to a fixed-point integer. So the sums do not depend on the order of the
// trees, and a GPU can share trees among threads and still give the CPU's bits.

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/fixed_point.h"
#include "model/model.h"

namespace treering::shap {

inline constexpr std::size_t kPoints = 4;
using Points = std::array<double, kPoints>;

// No term, and no sum of terms, exceeds this power of two.
inline constexpr int kTermBits = 50;

// The values that depend on a split's z, at each quadrature point. They are the same for all rows.
struct alignas(16) Blend {
  Points unknown;  // u
  Points slope;    // -du/dt
};

// Blend 0 is used when the row did not pass an earlier split on the same feature.
inline constexpr Blend kFailedBlend = {{1, 1, 1, 1}, {}};

enum class Move : std::uint8_t { kLeft, kRight, kUp };

// One visit to a split in a depth-first walk. Leaves are not visited, so a split with two leaves
// takes one step, and a split with none takes three.
struct alignas(16) Step {
  double share = 0;  // s
  std::uint32_t input = 0;
  float threshold = 0;
  std::uint32_t first_category = 0;
  std::uint32_t category_count = 0;
  float left_leaf = 0;
  float right_leaf = 0;
  std::uint32_t depth = 0;
  std::uint32_t earlier = 0;  // if `repeats`, the depth of the nearest ancestor on this feature
  std::uint32_t blend = 0;    // relative to Walk::first_blend
  Move move : 2 = Move::kUp;
  bool arrives : 1 = true;  // true on the first visit to the split
  bool default_left : 1 = false;
  bool categorical : 1 = false;
  bool left_is_leaf : 1 = false;
  bool right_is_leaf : 1 = false;
  bool repeats : 1 = false;
  bool left_of_earlier : 1 = false;
};

// One traversal of one tree, for four quadrature points. `first` is the index of its first Step or,
// for approximate values, of its root MeanNode.
struct Walk {
  Points weights{};  // the quadrature weights, in fixed-point units
  std::size_t first = 0;
  std::size_t first_blend = 0;
  std::uint32_t steps = 0;
  std::uint32_t output = 0;
};

// The stack frame of one split, kept while the walk is in its subtree. On a GPU, the rows of a warp
// are interleaved.
template <std::size_t kRows, bool kPairs>
struct Level {
  static constexpr std::size_t kReach = 0;
  static constexpr std::size_t kLeftMean = 1;
  static constexpr std::size_t kChange = 2;  // the derivative of the log of the child's weight

  std::array<std::array<std::array<double, kRows>, kPoints>, kPairs ? 3 : 2> numbers;
  std::array<std::uint32_t, kRows> choices;
};

// Returns the index of a pair's sum in a lower triangle. The diagonal holds an input's whole
// contribution.
constexpr std::size_t pair_slot(std::size_t a, std::size_t b) {
  return larger(a, b) * (larger(a, b) + 1) / 2 + smaller(a, b);
}

// Takes one row through the steps of one walk. `Row` has `value(input)` and `add(slot, term)`.
template <class Row, std::size_t kRows, bool kPairs>
class Walker {
 public:
  using Stack = Level<kRows, kPairs>;

  Walker() = default;

  // The row uses index `lane` within each level of `stack`.
  constexpr Walker(const Walk& walk, const Blend* blends, const std::uint32_t* categories, Row row,
                   Stack* stack, std::uint32_t lane)
      : blends_(blends),
        own_blends_(blends + walk.first_blend),
        categories_(categories),
        row_(row),
        stack_(stack),
        lane_(lane),
        reach_(walk.weights) {}

  [[gnu::always_inline]] constexpr void take(const Step& step) {
    // The blend comes first, so that a GPU loads it and the row's value at the same time.
    const bool passes = !step.repeats || choice_at(step.earlier) % kInput ==
                                             (kPasses | (step.left_of_earlier ? kGoesLeft : 0));
    const Blend blend = *(passes ? own_blends_ + step.blend : blends_);
    const std::uint32_t choice = step.arrives ? choose(step, passes) : choice_at(step.depth);
    if (!step.arrives) {
      reach_ = load(step.depth, Stack::kReach);
    } else if (step.move != Move::kUp) {
      choice_at(step.depth) = choice;
      store(step.depth, Stack::kReach, reach_);
    }
    const double own = (choice & kGoesLeft) != 0 ? 1 : 0;
    const double deviation = own - step.share;
    Points left{};
    for (std::size_t k = 0; k < kPoints; ++k) left[k] = own - blend.unknown[k] * deviation;
    if (step.move == Move::kUp) {
      ascend(step, blend, deviation, left, passes);
    } else {
      descend(step, blend, deviation, left);
    }
  }

 private:
  // A choice records a row's decision at a split: these two bits, and above them the split's input.
  static constexpr std::uint32_t kGoesLeft = 1;
  static constexpr std::uint32_t kPasses = 2;
  static constexpr std::uint32_t kInput = 4;

  constexpr std::uint32_t choose(const Step& step, bool passes) const {
    const Node split{.value = step.threshold,
                     .default_left = step.default_left,
                     .categorical = step.categorical,
                     .first_category = step.first_category,
                     .category_count = step.category_count};
    return step.input * kInput | (passes ? kPasses : 0) |
           (split.sends_left(row_.value(step.input), categories_) ? kGoesLeft : 0);
  }

  [[gnu::always_inline]] constexpr void descend(const Step& step, const Blend& blend,
                                                double deviation, Points weight) {
    if (step.move == Move::kRight) {
      if (!step.left_is_leaf) store(step.depth, Stack::kLeftMean, mean_);
      for (std::size_t k = 0; k < kPoints; ++k) weight[k] = 1 - weight[k];
      deviation = -deviation;
    }
    for (std::size_t k = 0; k < kPoints; ++k) reach_[k] *= weight[k];
    if constexpr (kPairs) {
      Points change{};
      for (std::size_t k = 0; k < kPoints; ++k)
        change[k] = weight[k] > 0 ? blend.slope[k] * deviation / weight[k] : 0;
      store(step.depth, Stack::kChange, change);
    }
  }

  [[gnu::always_inline]] constexpr void ascend(const Step& step, const Blend& blend,
                                               double deviation, const Points& left_weight,
                                               bool passes) {
    Points left = mean_;
    if (step.left_is_leaf) {
      left = everywhere(step.left_leaf);
    } else if (!step.right_is_leaf) {
      left = load(step.depth, Stack::kLeftMean);
    }
    const Points right = step.right_is_leaf ? everywhere(step.right_leaf) : mean_;
    Points terms{};
    for (std::size_t k = 0; k < kPoints; ++k) {
      const double gap = left[k] - right[k];
      mean_[k] = right[k] + left_weight[k] * gap;
      terms[k] = reach_[k] * blend.slope[k] * gap;
    }
    row_.add(kPairs ? pair_slot(step.input, step.input) : step.input,
             to_fixed(total(terms) * deviation));
    if constexpr (kPairs) {
      if (passes) add_pairs(step, terms, deviation / 2);
    }
  }

  constexpr void add_pairs(const Step& step, const Points& terms, double factor) {
    for (std::uint32_t depth = 0; depth < step.depth; ++depth) {
      const std::uint32_t other = choice_at(depth) / kInput;
      if (other == step.input) continue;
      Points products = load(depth, Stack::kChange);
      for (std::size_t k = 0; k < kPoints; ++k) products[k] *= terms[k];
      row_.add(pair_slot(step.input, other), to_fixed(total(products) * factor));
    }
  }

  static constexpr Points everywhere(double value) { return {value, value, value, value}; }
  static constexpr double total(const Points& x) { return (x[0] + x[2]) + (x[1] + x[3]); }

  constexpr std::uint32_t lane() const { return kRows == 1 ? 0 : lane_; }
  constexpr std::uint32_t& choice_at(std::uint32_t depth) { return stack_[depth].choices[lane()]; }
  constexpr Points load(std::uint32_t depth, std::size_t which) const {
    Points values{};
    for (std::size_t k = 0; k < kPoints; ++k) values[k] = stack_[depth].numbers[which][k][lane()];
    return values;
  }
  constexpr void store(std::uint32_t depth, std::size_t which, const Points& values) {
    for (std::size_t k = 0; k < kPoints; ++k) stack_[depth].numbers[which][k][lane()] = values[k];
  }

  const Blend* blends_ = nullptr;
  const Blend* own_blends_ = nullptr;
  const std::uint32_t* categories_ = nullptr;
  Row row_{};
  Stack* stack_ = nullptr;
  std::uint32_t lane_ = 0;
  Points reach_{};  // the point's weight times the probability of reaching this split
  Points mean_{};   // the expected leaf value below the split that was last finished
};

// A node with the mean of its leaves in fixed point. Its `feature` field holds an input's index.
struct MeanNode {
  Node node;
  std::int64_t mean = 0;
};

// Saabas's method: a split's feature gets the change in the mean along the row's own path.
template <class Row>
constexpr void follow_path(const MeanNode* tree, const std::uint32_t* categories, bool pairs,
                           Row row) {
  for (const MeanNode* at = tree; !at->node.is_leaf();) {
    const std::uint32_t input = at->node.feature;
    const MeanNode* const next =
        tree + (at->node.sends_left(row.value(input), categories) ? at->node.left : at->node.right);
    row.add(pairs ? pair_slot(input, input) : input, next->mean - at->mean);
    at = next;
  }
}

struct Output {
  double unit = 1;  // the value of one fixed-point unit; a power of two
  double mean = 0;  // the expected sum of the output's trees
};

// The sizes of a row's sums and results. A cell is a result that can be nonzero, because the trees
// use its features.
struct Layout {
  std::uint32_t inputs = 0;
  std::uint32_t features = 0;
  std::uint32_t outputs = 0;
  bool pairs = false;

  // These three sizes are for one output.
  constexpr std::size_t slots() const { return pairs ? pair_slot(inputs, 0) : inputs; }
  constexpr std::size_t cells() const {
    return (pairs ? std::size_t{inputs} * inputs : inputs) + 1;
  }
  constexpr std::size_t results() const {
    return (features + std::size_t{1}) * (pairs ? features + 1 : 1);
  }

  // Writes one cell of one output's results. The last cell is the bias. `sum(slot)` gives that
  // output's sums, and `used` gives each input's feature.
  template <class Sum>
  constexpr void write_cell(std::uint32_t cell, const std::uint32_t* used, const Output& output,
                            float base_margin, Sum sum, float* out) const {
    if (cell + 1 == cells()) {
      out[results() - 1] = static_cast<float>(base_margin + output.mean);
      return;
    }
    const std::uint32_t a = pairs ? cell / inputs : cell;
    const std::uint32_t b = pairs ? cell % inputs : cell;
    std::int64_t value = sum(pairs ? pair_slot(a, b) : a);
    if (pairs && a == b) {
      for (std::uint32_t i = 0; i < inputs; ++i) value -= i == a ? 0 : sum(pair_slot(a, i));
    }
    out[(pairs ? used[a] * (features + std::size_t{1}) : 0) + used[b]] =
        static_cast<float>(static_cast<double>(value) * output.unit);
  }
};

}  // namespace treering::shap
