#include "serve/host/row_keys.h"

#include <algorithm>

#include "model/tree_walk.h"

namespace treering {

RowKeys::Input RowKeys::input_for(const Node& node) {
  if (node.categorical) return {node.feature, Use::kCategory};
  return {node.feature, node.default_left ? Use::kMissingLeft : Use::kMissingRight};
}

[[gnu::always_inline]] inline std::uint32_t RowKeys::key_of(Use use, float value) {
  const std::uint32_t missing = 0U - (is_nan(value) ? 1U : 0U);
  if (use == Use::kMissingLeft) return order_key(value + 0.0F) & ~missing;
  if (use == Use::kMissingRight) return order_key(value + 0.0F) | missing;
  const float code = value < 0 || !(value < 0x1p24F) ? -1 : value;
  return (static_cast<std::uint32_t>(static_cast<std::int32_t>(code)) + kFirstCode) & ~missing;
}

RowKeys::RowKeys(std::span<const Tree> trees) {
  for_each_split(trees, [&](const Node& node) {
    if (inputs_.size() > kMostInputs) return;
    const auto place = std::ranges::lower_bound(inputs_, input_for(node));
    if (place == inputs_.end() || *place != input_for(node)) inputs_.insert(place, input_for(node));
  });
  std::vector<std::uint32_t> features;
  for (std::uint32_t i = 0; i < inputs_.size(); ++i) {
    if (!features.empty() && features.back() == inputs_[i].feature) continue;
    features.push_back(inputs_[i].feature);
    first_inputs_.push_back(i);
  }
  first_inputs_.push_back(static_cast<std::uint32_t>(inputs_.size()));
  features_ = IndexSet(std::move(features));
}

std::size_t RowKeys::input_of(const Node& node) const {
  std::size_t input = first_inputs_[features_.place_of(node.feature)];
  while (inputs_[input] != input_for(node)) ++input;
  return input;
}

std::size_t RowKeys::block_rows() const {
  constexpr std::size_t kCachedGroups = 4096;
  return kGroupRows * std::clamp<std::size_t>(kCachedGroups / inputs(), 4, 32);
}

void RowKeys::fill(const Rows& rows, Block& block) const {
  block.keys.resize(block_rows() / kGroupRows * inputs());
  block.rows = rows.count;
  rows.sparse() ? fill_sparse(rows, block) : fill_dense(rows, block);
  block.sparse = rows.sparse();
}

void RowKeys::fill_dense(const Rows& rows, Block& block) const {
  for (std::size_t first = 0; first < rows.count; first += kGroupRows) {
    std::array<const float*, kGroupRows> starts{};
    for (std::size_t i = 0; i < kGroupRows; ++i)
      starts[i] = rows.values + std::min(first + i, rows.count - 1) * rows.width;
    Group* keys = &block.keys[first / kGroupRows * inputs()];
    for (const Input input : inputs_) {
      std::array<float, kGroupRows> values;
      for (std::size_t i = 0; i < kGroupRows; ++i) values[i] = starts[i][input.feature];
      Group group;
      if (input.use == Use::kCategory) {
        for (std::size_t i = 0; i < kGroupRows; ++i) group[i] = key_of(Use::kCategory, values[i]);
      } else {
        // The two numeric uses share a path, since a branch between them would be unpredictable.
        const std::uint32_t if_missing = key_of(input.use, kMissing);
#pragma GCC unroll 1
        for (std::size_t i = 0; i < kGroupRows; ++i)
          group[i] = key_of(Use::kMissingLeft, values[i]) | (is_nan(values[i]) ? if_missing : 0);
      }
      *keys++ = group;
    }
  }
}

void RowKeys::fill_sparse(const Rows& rows, Block& block) const {
  if (block.sparse) {
    for (const auto& [key, if_missing] : block.to_restore) *key = if_missing;
  } else {
    for (std::size_t first = 0; first < block.keys.size(); first += inputs()) {
      for (std::size_t i = 0; i < inputs_.size(); ++i)
        block.keys[first + i].fill(key_of(inputs_[i].use, kMissing));
    }
  }
  block.to_restore.clear();
  for (std::size_t row = 0; row < rows.count; ++row) {
    // First collect the entries that the trees use, without a branch, which would be unpredictable.
    const std::uint64_t end = rows.offsets[row + 1];
    block.asked.resize(std::max(block.asked.size(), end - rows.offsets[row]));
    std::size_t count = 0;
    for (std::uint64_t at = rows.offsets[row]; at < end; ++at) {
      const std::uint32_t place = features_.place_of(rows.features[at]);
      block.asked[count] = {place, rows.values[at]};
      count += place != IndexSet::kAbsent ? 1U : 0U;
    }
    Group* const keys = &block.keys[row / kGroupRows * inputs()];
    for (const auto& [place, value] : std::span(block.asked).first(count)) {
      for (std::uint32_t input = first_inputs_[place]; input < first_inputs_[place + 1]; ++input) {
        std::uint32_t& key = keys[input][row % kGroupRows];
        block.to_restore.emplace_back(&key, key_of(inputs_[input].use, kMissing));
        key = key_of(inputs_[input].use, value);
      }
    }
  }
}

}  // namespace treering
