#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/rows.h"
#include "model/model.h"
#include "serve/host/row_keys.h"

namespace treering {

// Trees laid out for batches: a block of rows goes down one tree after another, several rows at a
// time and with no branch that depends on a value. It gives what `Predictor` gives, and repays its
// making once there are about as many rows as a tree has nodes. Threads may share it.
class FlatForest {
 public:
  // Null if a tree has over 65,536 nodes, the trees have too many inputs, or their lists of
  // categories would take much more memory as bits.
  static std::unique_ptr<FlatForest> make(std::span<const Tree> trees);

  // Not dense rows of which a walk sees only a small part, since all that any might see is
  // converted.
  bool suits(const Rows& rows) const { return rows.sparse() || keys_.inputs() <= 8 * steps_; }

  // `block` is one thread's, for this forest alone.
  void add_trees(const Rows& rows, Scores<float> margins, RowKeys::Block& block) const;

 private:
  // A row goes to the child after `first` if its key is above `threshold`. A leaf is its own first.
  struct alignas(8) Fork {
    std::uint32_t threshold = UINT32_MAX;
    std::uint16_t input = 0;  // where its keys lie, in units of 8 bytes
    std::uint16_t first = 0;  // within the tree
  };

  // In a tree with categories, the row also goes there if the bit for its key is set.
  struct alignas(8) Listing {
    std::uint32_t first_bit = 0;  // bit 0 is not set
    std::uint32_t last = 0;       // this key's bit stands for all above it
  };

  struct FlatTree {
    std::vector<Fork> forks;
    std::vector<float> leaves;      // by fork
    std::vector<Listing> listings;  // by fork; empty without categories
    std::uint32_t depth = 0;
    std::uint32_t output = 0;
  };

  explicit FlatForest(std::span<const Tree> trees) : keys_(trees) {}

  FlatTree flatten(const Tree& tree);
  Listing list(const Node& node, const Tree& tree);
  template <bool kCategories>
  void walk(const FlatTree& tree, const RowKeys::Block& block, float* margins) const;

  RowKeys keys_;
  std::vector<FlatTree> trees_;
  std::size_t steps_ = 0;  // the most for one row
  std::vector<std::uint64_t> bits_ = {0};
};

}  // namespace treering
