#pragma once

// Trees and rows for tests of prediction, made without training.

#include <array>
#include <limits>
#include <random>
#include <vector>

#include "dataset/dataset.h"
#include "model/model.h"

namespace treering {

inline Dataset dataset_of(const Rows& rows) {
  Dataset data;
  data.add({0, rows});
  return data;
}

inline std::uint32_t below(std::mt19937& random, std::uint32_t count) {
  return static_cast<std::uint32_t>(random() % count);
}

inline float draw(std::mt19937& random, std::uint32_t count) {
  return static_cast<float>(below(random, count));
}

// Gives the leaf `id` two leaves, which share its cover.
inline void split_leaf(Tree& tree, std::uint32_t id, std::uint32_t feature, float threshold,
                       float share) {
  const auto left = static_cast<std::uint32_t>(tree.nodes.size());
  const float cover = tree.nodes[id].cover;
  tree.nodes[id] = {left, left + 1, feature, threshold};
  tree.nodes[id].cover = cover;
  tree.nodes.push_back({.cover = cover * share});
  tree.nodes.push_back({.cover = cover - cover * share});
}

inline Model model_of(std::uint32_t features, const std::vector<Tree>& trees) {
  Model model{.schema = {.features = features}, .base_score = {0.25F}};
  for (const Tree& tree : trees) model.add_round({&tree, 1});
  return model;
}

// Only a row that passes every split gets anything, so all features deserve the same.
inline Model chain(std::uint32_t depth, std::uint32_t features, float share) {
  Tree tree{.nodes = {{.cover = 1}}};
  for (std::uint32_t i = 0; i < depth; ++i) {
    split_leaf(tree, static_cast<std::uint32_t>(tree.nodes.size() - 1), i % features, 0, share);
  }
  tree.nodes.back().value = 1;
  return model_of(features, {tree});
}

// Often one at the edge of some comparison.
inline float tricky_value(std::mt19937& random) {
  using Limits = std::numeric_limits<float>;
  const std::array odd = {kMissing,
                          -kMissing,
                          -0.0F,
                          0.0F,
                          -0.5F,
                          0.99999994F,
                          1e-45F,
                          -1e-45F,
                          64.0F,
                          0x1p24F,
                          3e38F,
                          Limits::infinity(),
                          -Limits::infinity(),
                          Limits::lowest()};
  return random() % 3 == 0 ? odd.at(random() % odd.size()) : draw(random, 5);
}

struct TrickyRows {
  std::vector<float> values;
  std::vector<std::uint32_t> features;
  std::vector<std::uint64_t> offsets = {0};
  Rows rows;

  TrickyRows(std::mt19937& random, std::size_t count, std::size_t width, bool sparse) {
    for (std::size_t cell = 1; cell <= count * width; ++cell) {
      if (!sparse || random() % 2 == 0) {
        values.push_back(tricky_value(random));
        features.push_back(static_cast<std::uint32_t>(cell % width));
      }
      if (cell % width == 0) offsets.push_back(values.size());
    }
    rows = sparse ? Rows{count, values.data(), 0, offsets.data(), features.data()}
                  : Rows{count, values.data(), width};
  }
};

}  // namespace treering
