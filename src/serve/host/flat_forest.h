#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/rows.h"
#include "model/model.h"
#include "serve/host/row_keys.h"

namespace treering {

// Trees laid out for batch prediction. A block of rows traverses one tree after another, several
// rows at a time and without branching on a value. The results equal those of Predictor. Building
// it pays off once there are about as many rows as a tree has nodes. It is thread-safe.
class FlatForest {
 public:
  // Returns null if a tree has over 65,536 nodes, if the trees use too many inputs, or if their
  // category lists would take too much memory as bitsets.
  static std::unique_ptr<FlatForest> make(std::span<const Tree> trees);

  // Returns false for dense rows if a traversal reads only a small fraction of the inputs, since
  // all inputs are converted to keys first.
  bool suits(const Rows& rows) const { return rows.sparse() || keys_.inputs() <= 8 * steps_; }

  // `block` is scratch space, which must belong to one thread and to this forest.
  void add_trees(const Rows& rows, Scores<float> margins, RowKeys::Block& block) const;

 private:
  // A row goes to node `first + 1` if its key is above `threshold`, and else to `first`. In a leaf,
  // `first` is the leaf itself.
  struct alignas(8) FlatNode {
    std::uint32_t threshold = UINT32_MAX;
    std::uint16_t input = 0;  // the offset of its input's keys, in units of 8 bytes
    std::uint16_t first = 0;  // the left child's index within the tree
  };

  // A split's bitset in `bits_`. A row also goes right if the bit for its key is set.
  struct alignas(8) CategoryBits {
    std::uint32_t first_bit = 0;  // numeric splits point at bit 0, which is never set
    std::uint32_t last = 0;       // higher keys are clamped to this one
  };

  struct FlatTree {
    std::vector<FlatNode> nodes;
    std::vector<float> leaves;          // by node
    std::vector<CategoryBits> bitsets;  // by node; empty without categorical splits
    std::uint32_t depth = 0;
    std::uint32_t output = 0;
  };

  explicit FlatForest(std::span<const Tree> trees) : keys_(trees) {}

  FlatTree flatten(const Tree& tree);
  CategoryBits make_bitset(const Node& node, const Tree& tree);
  template <bool kCategories>
  void walk(const FlatTree& tree, const RowKeys::Block& block, float* margins) const;

  RowKeys keys_;
  std::vector<FlatTree> trees_;
  std::size_t steps_ = 0;  // the sum of the trees' depths
  std::vector<std::uint64_t> bits_ = {0};
};

}  // namespace treering
