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

// Converts feature values to integer keys, so that a split is one comparison with no test for NaN.
// A number becomes its order key. A missing value becomes the lowest key for splits that send it
// left, and the highest for the others, so a feature may be converted twice. Each such use of a
// feature is called an input.
class RowKeys {
 public:
  // This many rows traverse a tree together, with their node indices in registers.
  static constexpr std::size_t kGroupRows = 8;
  using Group = std::array<std::uint32_t, kGroupRows>;

  // A category's key is its code plus this. Key 0 means missing, and key 1 an invalid code.
  static constexpr std::uint32_t kFirstCode = 2;

  struct Block {
    std::size_t rows = 0;
    std::vector<Group> keys;  // by group of rows, and then by input
    // After sparse rows: the keys that were overwritten, each with its value for "missing".
    std::vector<std::pair<std::uint32_t*, std::uint32_t>> to_restore;
    // The used places and values of a sparse row.
    std::vector<std::pair<std::uint32_t, float>> asked;
    bool sparse = false;
  };

  explicit RowKeys(std::span<const Tree> trees);

  // `inputs` is at least 1, since leaves read input 0. If it exceeds `kMostInputs`, counting has
  // stopped and this object must not be used.
  static constexpr std::size_t kMostInputs = 16'000;
  std::size_t inputs() const { return std::max<std::size_t>(inputs_.size(), 1); }
  std::size_t input_of(const Node& node) const;

  // Returns how many rows to convert at once, so that their keys stay in cache.
  std::size_t block_rows() const;

  // Converts at most `block_rows()` rows.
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
  std::vector<std::uint32_t> first_inputs_;  // by place in `features_`, plus the end
};

}  // namespace treering
