#pragma once

#include "gpu/kernels/check.h"
#include "gpu/kernels/views.h"
#include "model/model.h"

namespace treering::gpu {

struct TreePlace {
  std::size_t first_node = 0;
  std::size_t first_category = 0;
  std::uint32_t output = 0;
};

struct Forest {
  const TreePlace* trees = nullptr;
  std::uint32_t count = 0;
  const Node* nodes = nullptr;
  const std::uint32_t* categories = nullptr;
};

// As `Predictor::add_trees`.
void add_trees(cudaStream_t stream, const RawRows& rows, const Forest& forest,
               Scores<float> margins);

}  // namespace treering::gpu
