#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "model/model.h"

namespace treering {

// The features that some trees split on, in ascending order. A feature's position in this list is
// called its input, so that memory for a row follows the trees and not the width of the data.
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
