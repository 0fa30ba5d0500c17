#pragma once

#include <cstdint>
#include <span>

#include "base/rows.h"
#include "model/model.h"
#include "serve/host/sparse_row.h"

namespace treering {

// Traverses trees with raw values. Each thread needs its own. Dense rows must have all features.
class Predictor {
 public:
  explicit Predictor(std::size_t features) : features_(features) {}

  // Adds the trees' leaves to the rows' margins, in order and in float32, as training does.
  void add_trees(std::span<const Tree> trees, const Rows& rows, Scores<float> margins);

  // Writes each row's leaf in each tree, row by row.
  void find_leaves(std::span<const Tree> trees, const Rows& rows, std::span<std::uint32_t> leaves);

 private:
  template <class Visit>
  void walk(std::span<const Tree> trees, const Rows& rows, Visit visit);

  std::size_t features_;
  ScatteredRow scattered_;
  HashedRow hashed_;
};

}  // namespace treering
