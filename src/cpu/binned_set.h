#pragma once

#include <cstdint>

#include "base/buffer.h"
#include "base/threads.h"
#include "binning/bin_layout.h"
#include "dataset/dataset.h"
#include "model/model.h"

namespace treering {

// A validation set, binned into two bytes for each value. It is used for sets whose raw values
// would have to be read from a file or converted for each tree. A number becomes the count of its
// column's cuts that are not above it. Every threshold of a new tree is a cut, so each row reaches
// exactly the same leaf.
class BinnedSet {
 public:
  // Returns true for such a set, unless its bins would be far larger than the training set's.
  static bool suits(const Dataset& data, const BinLayout& layout, std::size_t training_rows);

  // The layout must outlive this object.
  BinnedSet(const Dataset& data, const BinLayout& layout, ThreadPool& pool);

  // Adds a tree's leaves to the margins. The tree must have been grown with the same layout.
  void add_tree(const Tree& tree, float* margins, ThreadPool& pool) const;

 private:
  const BinLayout& layout_;
  std::size_t rows_;
  Buffer<std::uint16_t> codes_;  // row by row
};

}  // namespace treering
