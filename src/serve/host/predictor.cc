#include "serve/host/predictor.h"

#include <algorithm>
#include <array>
#include <utility>

namespace treering {
namespace {

// This many rows traverse a tree together, so that their loads overlap and the tree stays in cache.
constexpr std::size_t kTogether = 32;

// With more features than this, a dense array costs more than hashing a row's entries.
constexpr std::size_t kMaxScatteredFeatures = 1U << 18;

// Returns the child that the row goes to, without a branch. For a leaf, it returns the leaf.
template <class Row>
inline std::uint32_t step(const Tree& tree, std::uint32_t at, const Row& row) {
  const Node& node = tree.nodes[at];
  const bool left = node.sends_left(row[node.feature], tree.categories.data());
  const std::uint32_t next =
      node.right + (node.left - node.right) * static_cast<std::uint32_t>(left);
  return next + at * static_cast<std::uint32_t>(node.is_leaf());
}

template <class Row, class Visit>
void walk_sparse(std::span<const Tree> trees, const Rows& rows, std::size_t features, Row& values,
                 Visit visit) {
  for (std::size_t row = 0; row < rows.count; ++row) {
    values.with_row(rows, row, features, [&] {
      for (std::size_t tree = 0; tree < trees.size(); ++tree) {
        std::uint32_t at = 0;
        while (!trees[tree].nodes[at].is_leaf()) at = step(trees[tree], at, values);
        visit(row, tree, at);
      }
    });
  }
}

}  // namespace

template <class Visit>
void Predictor::walk(std::span<const Tree> trees, const Rows& rows, Visit visit) {
  if (rows.sparse()) {
    if (features_ > kMaxScatteredFeatures)
      return walk_sparse(trees, rows, features_, hashed_, visit);
    return walk_sparse(trees, rows, features_, scattered_, visit);
  }
  for (std::size_t first = 0; first < rows.count; first += kTogether) {
    const std::size_t count = std::min(kTogether, rows.count - first);
    for (std::size_t tree = 0; tree < trees.size(); ++tree) {
      std::array<std::uint32_t, kTogether> at{};
      for (std::uint32_t moved = 1; moved != 0;) {
        moved = 0;
        for (std::size_t i = 0; i < count; ++i) {
          const std::uint32_t next =
              step(trees[tree], at[i], rows.values + (first + i) * rows.width);
          moved |= next ^ std::exchange(at[i], next);
        }
      }
      for (std::size_t i = 0; i < count; ++i) visit(first + i, tree, at[i]);
    }
  }
}

void Predictor::add_trees(std::span<const Tree> trees, const Rows& rows, Scores<float> margins) {
  walk(trees, rows, [&](std::size_t row, std::size_t tree, std::uint32_t leaf) {
    margins.output(trees[tree].output)[row] += trees[tree].nodes[leaf].value;
  });
}

void Predictor::find_leaves(std::span<const Tree> trees, const Rows& rows,
                            std::span<std::uint32_t> leaves) {
  walk(trees, rows, [&](std::size_t row, std::size_t tree, std::uint32_t leaf) {
    leaves[row * trees.size() + tree] = leaf;
  });
}

}  // namespace treering
