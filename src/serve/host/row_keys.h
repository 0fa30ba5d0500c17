#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/index_set.h"
#include "base/rows.h"
#include "model/model.h"

namespace treering {

// Turns the values that some trees ask for into integers that a split needs only compare. A number
// becomes its order key: once with missing values lowest, for the splits that send them left, and
// once with them highest. Each such use of a feature is an input.
class RowKeys {
 public:
  // Rows that go down a tree together, with their places in registers.
  static constexpr std::size_t kGroupRows = 8;
  using Group = std::array<std::uint32_t, kGroupRows>;

  // A category's key is its code plus this. 0 is missing, and 1 is no code at all.
  static constexpr std::uint32_t kFirstCode = 2;

  struct Block {
    std::size_t rows = 0;
    std::vector<Group> keys;  // by group of rows, and then by input
    // After sparse rows, the keys that are not those of missing values.
    std::vector<std::pair<std::uint32_t*, std::uint32_t>> to_restore;
    std::vector<std::pair<std::uint32_t, float>> asked;  // one sparse row's places and values
    bool sparse = false;
  };

  explicit RowKeys(std::span<const Tree> trees);

  // At least one, for leaves to read. Past `kMostInputs` it stops counting, and is of no use.
  static constexpr std::size_t kMostInputs = 16'000;
  std::size_t inputs() const { return std::max<std::size_t>(inputs_.size(), 1); }
  std::size_t input_of(const Node& node) const;

  // So that the keys stay in cache.
  std::size_t block_rows() const;

  // For at most `block_rows`.
  void fill(const Rows& rows, Block& block) const;

 private:
  enum class Use : std::uint8_t { kMissingLeft, kMissingRight, kCategory };

  struct Input {
    std::uint32_t feature = 0;
    Use use = Use::kMissingLeft;

    auto operator<=>(const Input&) const = default;
  };

  static Input input_for(const Node& node);
  static std::uint32_t key_of(Use use, float value);
  void fill_dense(const Rows& rows, Block& block) const;
  void fill_sparse(const Rows& rows, Block& block) const;

  std::vector<Input> inputs_;  // ascending
  IndexSet features_{{}};
  std::vector<std::uint32_t> first_inputs_;  // by place in `features_`, and where the last one ends
};

}  // namespace treering
