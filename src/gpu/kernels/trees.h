#pragma once

#include "gpu/kernels/check.h"
#include "gpu/kernels/views.h"
#include "model/model.h"

namespace treering::gpu {

struct alignas(16) BinnedNode {
  std::uint32_t left = 0;  // 0 in a leaf
  std::uint32_t right = 0;
  float value = 0;
  Condition condition;
};

// Adds a tree's leaves to the margins of all training rows, sampled or not.
void add_binned_tree(cudaStream_t stream, const BinnedRows& rows, const BinnedNode* nodes,
                     const std::uint32_t* categories, float* margins);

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

// As those of `Predictor`.
void add_trees(cudaStream_t stream, const RawRows& rows, const Forest& forest,
               Scores<float> margins);
void find_leaves(cudaStream_t stream, const RawRows& rows, const Forest& forest,
                 std::uint32_t* leaves);

}  // namespace treering::gpu
