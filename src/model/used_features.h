#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "model/model.h"

namespace treering {

// Returns the features that the trees split on, in ascending order. An index into this list is
// called an input. Storing rows by input makes memory depend on the trees, not on the data's width.
inline std::vector<std::uint32_t> used_features(std::span<const Tree> trees) {
  std::vector<std::uint32_t> features;
  std::vector<bool> seen;
  for (const Tree& tree : trees) {
    for (const Node& node : tree.nodes) {
      if (node.is_leaf()) continue;
      if (node.feature >= seen.size()) seen.resize(node.feature + std::size_t{1});
      if (!seen[node.feature]) features.push_back(node.feature);
      seen[node.feature] = true;
    }
  }
  std::ranges::sort(features);
  return features;
}

}  // namespace treering
