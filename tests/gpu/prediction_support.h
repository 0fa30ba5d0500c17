#pragma once

#include "gpu/predictor.h"
#include "gpu_support.h"
#include "serve/predict.h"
#include "unit/made_up_trees.h"

namespace treering {

struct ForestShape {
  std::uint32_t features = 7;
  std::uint32_t outputs = 1;
  std::uint32_t trees = 5;
  std::uint32_t depth = 4;
  bool ragged = true;       // Some paths end early, and outputs have unequal numbers of trees.
  bool categories = false;  // Every third feature is categorical.
};

// Each of the forms in which a GPU keeps a list: a mask, a bitset, and the list itself.
inline void list_categories(std::mt19937& random, Tree& tree, Node& node) {
  node.categorical = true;
  node.first_category = static_cast<std::uint32_t>(tree.categories.size());
  for (const std::uint32_t code : {0U, 1U, 3U, 4U, 31U, 64U, (1U << 24) - 1}) {
    if (random() % 3 == 0) tree.categories.push_back(code);
  }
  node.category_count = static_cast<std::uint32_t>(tree.categories.size()) - node.first_category;
}

inline Model made_up_forest(std::mt19937& random, const ForestShape& shape) {
  Model model{.schema = {.features = shape.features}};
  for (std::uint32_t k = 0; k < shape.outputs; ++k)
    model.base_score.push_back(0.1F + draw(random, 8) / 10);
  for (std::uint32_t i = 0; i < shape.trees; ++i) {
    Tree tree{shape.ragged ? below(random, shape.outputs) : i % shape.outputs, {{.cover = 1024}}};
    std::vector<std::uint32_t> depths = {0};
    for (std::uint32_t id = 0; id < tree.nodes.size(); ++id) {
      tree.nodes[id].value = draw(random, 2000) / 777 - 1;
      if (depths[id] == shape.depth || (shape.ragged && random() % 5 == 0)) continue;
      const float threshold = random() % 8 == 0 ? tricky_value(random) : draw(random, 5);
      split_leaf(tree, id, below(random, shape.features), threshold, draw(random, 17) / 16);
      depths.resize(tree.nodes.size(), depths[id] + 1);
      Node& node = tree.nodes[id];
      node.default_left = random() % 2 == 0;
      if (shape.categories && node.feature % 3 == 0) list_categories(random, tree, node);
    }
    model.add_round({&tree, 1});
  }
  return model;
}

inline gpu::DeviceArray copy_to_gpu(const float* values, std::size_t rows, std::size_t width) {
  gpu::DeviceArray array = gpu::allocate_results(0, rows, width);
  gpu::copy_bytes(0, array.data, values, array.size() * sizeof(float));
  return array;
}

inline Piece piece_on_gpu(const Rows& rows) {
  return gpu::device_piece(copy_to_gpu(rows.values, rows.count, rows.width));
}

inline PredictOptions on_gpu(PredictOptions options) {
  options.gpus.wanted = true;
  return options;
}

}  // namespace treering
