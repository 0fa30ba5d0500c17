#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace treering {

// Maps each index of a sparse set to its position in ascending order. Its memory grows with the
// number of indices, and not with the highest one.
class IndexSet {
 public:
  static constexpr std::uint32_t kAbsent = UINT32_MAX;

  explicit IndexSet(std::vector<std::uint32_t> ascending);

  std::size_t size() const { return indices_.size(); }
  std::uint32_t operator[](std::size_t place) const { return indices_[place]; }

  std::uint32_t place_of(std::size_t index) const {
    const std::size_t bucket = index >> shift_;
    if (bucket + 1 >= starts_.size()) return kAbsent;
    const std::uint32_t begin = starts_[bucket];
    const std::uint32_t end = starts_[bucket + 1];
    if (shift_ == 0) return begin < end ? begin : kAbsent;
    const auto near = std::span(indices_).subspan(begin, end - begin);
    const auto found = std::ranges::lower_bound(near, index);
    if (found == near.end() || *found != index) return kAbsent;
    return begin + static_cast<std::uint32_t>(found - near.begin());
  }

 private:
  std::vector<std::uint32_t> indices_;
  unsigned shift_ = 0;                 // indices that differ only in these low bits share a bucket
  std::vector<std::uint32_t> starts_;  // each bucket's first place, and where the last one ends
};

}  // namespace treering
