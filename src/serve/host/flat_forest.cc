#include "serve/host/flat_forest.h"

#include <algorithm>
#include <array>

namespace treering {
namespace {

constexpr std::size_t kMostNodes = 1U << 16;
constexpr std::size_t kMostBits = 1U << 29;
constexpr std::size_t kInputUnit = 8;  // the largest index scale in an x86 address
constexpr std::size_t kUnitsPerInput = sizeof(RowKeys::Group) / kInputUnit;
static_assert(RowKeys::kMostInputs * kUnitsPerInput <= UINT16_MAX);
// Up to this depth, checking whether all rows have reached leaves costs more than it saves.
constexpr std::uint32_t kUncheckedDepth = 8;
constexpr std::size_t kLineFloats = 16;

// Prefetches the next block's values, a few before each tree.
class Prefetcher {
 public:
  Prefetcher(std::span<const float> values, std::size_t turns)
      : rest_(values), each_(values.size() / std::max<std::size_t>(turns, 1) + 1) {}

  void prefetch_some() {
    const std::size_t count = std::min(each_, rest_.size());
    for (std::size_t i = 0; i < count; i += kLineFloats) __builtin_prefetch(&rest_[i], 0, 2);
    rest_ = rest_.subspan(count);
  }

 private:
  std::span<const float> rest_;
  std::size_t each_;
};

}  // namespace

std::unique_ptr<FlatForest> FlatForest::make(std::span<const Tree> trees) {
  std::size_t bits = 0;
  for (const Tree& tree : trees) {
    if (tree.nodes.size() > kMostNodes) return nullptr;
    for (const Node& node : tree.nodes) {
      if (node.is_leaf() || !node.categorical) continue;
      bits += (node.category_count > 0 ? tree.categories_of(node).back() : 0) + std::size_t{128};
    }
  }
  if (bits > kMostBits) return nullptr;
  std::unique_ptr<FlatForest> forest(new FlatForest(trees));
  if (forest->keys_.inputs() > RowKeys::kMostInputs) return nullptr;
  for (const Tree& tree : trees) forest->trees_.push_back(forest->flatten(tree));
  return forest;
}

FlatForest::FlatTree FlatForest::flatten(const Tree& tree) {
  FlatTree flat{.output = tree.output};
  // The nodes in breadth-first order, each with its depth.
  std::vector<std::pair<std::uint32_t, std::uint32_t>> order = {{0, 0}};
  order.reserve(tree.nodes.size());
  flat.nodes.reserve(tree.nodes.size());
  flat.leaves.reserve(tree.nodes.size());
  for (std::size_t i = 0; i < order.size(); ++i) {
    const Node& node = tree.nodes[order[i].first];
    flat.depth = order[i].second;
    flat.leaves.push_back(node.value);
    FlatNode& flat_node = flat.nodes.emplace_back();
    flat_node.first = static_cast<std::uint16_t>(node.is_leaf() ? i : order.size());
    if (node.is_leaf()) continue;
    order.emplace_back(node.left, flat.depth + 1);
    order.emplace_back(node.right, flat.depth + 1);
    flat_node.input = static_cast<std::uint16_t>(keys_.input_of(node) * kUnitsPerInput);
    if (node.categorical) {
      flat.bitsets.resize(tree.nodes.size());
      flat.bitsets[i] = make_bitset(node, tree);
    } else {
      flat_node.threshold = is_nan(node.value) ? 0 : order_key(node.value + 0.0F) - 1;
    }
  }
  steps_ += flat.depth;
  return flat;
}

FlatForest::CategoryBits FlatForest::make_bitset(const Node& node, const Tree& tree) {
  const std::span<const std::uint32_t> listed = tree.categories_of(node);
  const CategoryBits bitset{static_cast<std::uint32_t>(bits_.size() * 64),
                            RowKeys::kFirstCode + (listed.empty() ? 0 : listed.back() + 1)};
  bits_.resize(bits_.size() + bitset.last / 64 + 1);
  const auto set = [&](std::uint32_t key) {
    bits_[(bitset.first_bit + key) / 64] |= std::uint64_t{1} << key % 64;
  };
  if (!node.default_left) set(0);
  for (const std::uint32_t code : listed) set(code + RowKeys::kFirstCode);
  return bitset;
}

template <bool kCategories>
void FlatForest::walk(const FlatTree& tree, const RowKeys::Block& block, float* margins) const {
  constexpr std::size_t kRows = RowKeys::kGroupRows;
  const FlatNode* const nodes = tree.nodes.data();
  const auto step = [&](std::size_t at, const std::uint32_t* keys) -> std::size_t {
    const std::uint32_t key = keys[nodes[at].input * (kInputUnit / sizeof(*keys))];
    std::size_t next = nodes[at].first + std::size_t{key > nodes[at].threshold};
    if constexpr (kCategories) {
      const std::uint32_t bit = tree.bitsets[at].first_bit + smaller(key, tree.bitsets[at].last);
      next += bits_[bit / 64] >> bit % 64 & 1;
    }
    return next;
  };
  for (std::size_t first = 0; first < block.rows; first += kRows) {
    const std::uint32_t* const keys = block.keys[first / kRows * keys_.inputs()].data();
    std::array<std::size_t, kRows> at{};
    const auto descend = [&] {
#pragma GCC unroll 8
      for (std::size_t i = 0; i < kRows; ++i) at[i] = step(at[i], keys + i);
    };
    descend();
    std::uint32_t depth = 1;
    for (; depth < std::min(tree.depth, kUncheckedDepth); ++depth) descend();
    for (std::size_t moved = 1; depth < tree.depth && moved != 0; ++depth) {
      const std::array before = at;
      descend();
      moved = 0;
      for (std::size_t i = 0; i < kRows; ++i) moved |= before[i] ^ at[i];
    }
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kRows; ++i) {
      if (first + i < block.rows) margins[first + i] += tree.leaves[at[i]];
    }
  }
}

void FlatForest::add_trees(const Rows& rows, Scores<float> margins, RowKeys::Block& block) const {
  const std::size_t at_once = keys_.block_rows();
  // Prefetching is wasted if most of a row's cache lines are never read.
  const bool reads_ahead = !rows.sparse() && rows.width / kLineFloats <= keys_.inputs();
  for (std::size_t first = 0; first < rows.count; first += at_once) {
    const std::size_t end = std::min(first + at_once, rows.count);
    keys_.fill(rows.slice(first, end), block);
    const std::size_t next = reads_ahead ? std::min(at_once, rows.count - end) : 0;
    Prefetcher ahead({rows.values + end * rows.width, next * rows.width}, trees_.size());
    for (const FlatTree& tree : trees_) {
      ahead.prefetch_some();
      float* const out = margins.output(tree.output) + first;
      tree.bitsets.empty() ? walk<false>(tree, block, out) : walk<true>(tree, block, out);
    }
  }
}

}  // namespace treering
