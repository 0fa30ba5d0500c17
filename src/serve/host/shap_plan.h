#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/model.h"
#include "serve/host/shap_walk.h"

namespace treering::shap {

struct Method {
  bool pairs = false;        // if true, compute interactions too
  bool approximate = false;  // if true, use Saabas's method instead of exact SHAP values
};

// The part of the SHAP computation that does not depend on the row, as flat tables for any device.
struct Plan {
  // Throws InputError for trees without covers, and for trees that are too deep for the method.
  Plan(std::span<const Tree> trees, std::uint32_t features, std::size_t output_count,
       Method method);

  Layout layout;
  bool approximate;
  std::uint32_t levels = 0;         // the deepest stack that any walk needs
  std::vector<std::uint32_t> used;  // each input's feature
  std::vector<Output> outputs;
  std::vector<Walk> walks;
  std::vector<std::uint32_t> categories;
  std::vector<Step> steps;
  std::vector<Blend> blends = {kFailedBlend};
  std::vector<MeanNode> nodes;  // only for approximate values
};

}  // namespace treering::shap
