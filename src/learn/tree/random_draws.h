#pragma once

// Derives the key of every random choice in training from the seed, the round and the purpose. No
// generator carries state, so each choice is the same on every worker and device.

#include <cstddef>
#include <cstdint>

#include "base/random.h"

namespace treering {

enum class Purpose : std::uint8_t {
  kRows,
  kTreeColumns,
  kLevelColumns,
  kNodeColumns,
  kParallelRows,
  kPairs
};

constexpr RandomKey random_key(std::int64_t seed, std::size_t round, Purpose purpose) {
  return RandomKey(static_cast<std::uint64_t>(seed))[round][static_cast<std::uint64_t>(purpose)];
}

constexpr RandomKey key_of_rows(std::int64_t seed, std::size_t round, std::size_t parallel_tree) {
  if (parallel_tree == 0) return random_key(seed, round, Purpose::kRows);
  return random_key(seed, round, Purpose::kParallelRows)[parallel_tree];
}

// The keys for sampling one tree's columns. Each level samples from the tree's columns, and each
// node from its level's.
class ColumnKeys {
 public:
  // `draw` distinguishes the trees of one round.
  constexpr ColumnKeys(std::int64_t seed, std::size_t round, std::size_t draw)
      : tree_(random_key(seed, round, Purpose::kTreeColumns)[draw]),
        levels_(random_key(seed, round, Purpose::kLevelColumns)[draw]),
        nodes_(random_key(seed, round, Purpose::kNodeColumns)[draw]) {}

  constexpr RandomKey of_tree() const { return tree_; }
  constexpr RandomKey of_level(std::uint32_t depth) const { return levels_[depth]; }
  // `node` is the node's number in the finished tree.
  constexpr RandomKey of_node(std::uint32_t node) const { return nodes_[node]; }

 private:
  RandomKey tree_;
  RandomKey levels_;
  RandomKey nodes_;
};

// Sampling keeps the columns with the lowest draws. Two features never draw the same value.
constexpr std::uint64_t draw_of_feature(RandomKey key, std::uint32_t feature) {
  return key[feature].bits();
}

// Returns how many of `allowed` columns a sample keeps: at least one, unless there are none.
constexpr std::size_t columns_kept(float fraction, std::size_t allowed) {
  const auto count = static_cast<std::size_t>(fraction * static_cast<float>(allowed));
  if (fraction == 1 || count >= allowed) return allowed;
  return count == 0 ? 1 : count;
}

}  // namespace treering
