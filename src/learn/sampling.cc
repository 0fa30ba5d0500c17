#include "learn/sampling.h"

#include <algorithm>

namespace treering {

ColumnMask sample_columns(const BinLayout& layout, const ColumnMask& allowed, float fraction,
                          RandomKey key) {
  if (fraction == 1 || layout.columns.empty()) return allowed;
  // Distinct features never draw the same bits, so there are no ties.
  std::vector<std::pair<std::uint64_t, std::size_t>> draws;
  for (std::size_t i = 0; i < layout.columns.size(); ++i) {
    if (allowed.empty() || allowed[i] != 0)
      draws.emplace_back(key[layout.columns[i].feature].bits(), i);
  }
  const auto count = std::max<std::ptrdiff_t>(
      1, static_cast<std::ptrdiff_t>(fraction * static_cast<float>(draws.size())));
  const auto end = draws.begin() + std::min(count, std::ssize(draws));
  std::nth_element(draws.begin(), end, draws.end());
  ColumnMask chosen(layout.columns.size());
  for (auto draw = draws.begin(); draw != end; ++draw) chosen[draw->second] = 1;
  return chosen;
}

}  // namespace treering
