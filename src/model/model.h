#pragma once

// A trained model in memory: its trees, base score, objective and schema. Training appends to it,
// src/serve predicts with it, and model_file.h converts it to and from XGBoost's formats.

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "base/schema.h"
#include "model/objective.h"

namespace treering {

// A row goes left if its value is below `value` or, in a categorical split, is not listed. A
// missing value follows `default_left`.
struct Node {
  std::uint32_t left = 0;  // 0 in a leaf
  std::uint32_t right = 0;
  std::uint32_t feature = 0;
  float value = 0;  // the threshold, or what a leaf adds to the margin
  bool default_left = false;
  bool categorical = false;
  std::uint32_t first_category = 0;
  std::uint32_t category_count = 0;
  float gain = 0;
  float cover = 0;   // the sum of hessians
  float weight = 0;  // a split's weight before eta; in a leaf, the same as `value`

  constexpr bool is_leaf() const { return left == 0; }

  // `categories` is the data of Tree::categories.
  constexpr bool sends_left(float x, const std::uint32_t* categories) const {
    bool goes_left = x < value;
    if (categorical) {
      goes_left =
          x < 0 || !(x < 0x1p24F) ||
          !is_among(categories + first_category, category_count, static_cast<std::uint32_t>(x));
    }
    return is_nan(x) ? default_left : goes_left;
  }

  auto fields() {
    return std::tie(left, right, feature, value, default_left, categorical, first_category,
                    category_count, gain, cover, weight);
  }
};

struct Tree {
  std::uint32_t output = 0;
  std::vector<Node> nodes;  // the root first
  std::vector<std::uint32_t> categories;

  // Returns the categories that go right, in ascending order.
  std::span<const std::uint32_t> categories_of(const Node& node) const {
    return std::span(categories).subspan(node.first_category, node.category_count);
  }

  auto fields() { return std::tie(output, nodes, categories); }
};

struct Model {
  Schema schema;
  Objective objective = Objective::kSquaredError;
  std::vector<float> base_score;  // for each output
  std::vector<Tree> trees;        // by round, then by output, then by parallel tree
  std::map<std::string, std::string> attributes;
  std::vector<std::size_t> round_starts = {0};  // each round's index in `trees`, plus the end
  std::uint32_t parallel_trees = 1;             // num_parallel_tree of the latest training
  // True for multi:*, and for a custom objective with num_class. Otherwise outputs are targets.
  bool outputs_are_classes = is_multiclass(objective);
  // The objective's parameters, such as tweedie_variance_power, with XGBoost's names and spellings.
  // Absent ones have their defaults.
  std::map<std::string, std::string> objective_settings;
  // XGBoost's types, such as "int", if a file or the user gave them. Only dumps use them.
  std::vector<std::string> feature_types;

  std::size_t outputs() const { return base_score.size(); }
  std::size_t rounds() const { return round_starts.size() - 1; }

  std::span<const Tree> trees_of_rounds(std::size_t begin, std::size_t end) const {
    return std::span(trees).subspan(round_starts[begin], round_starts[end] - round_starts[begin]);
  }

  void add_round(std::span<const Tree> added) {
    trees.insert(trees.end(), added.begin(), added.end());
    round_starts.push_back(trees.size());
  }
};

}  // namespace treering
