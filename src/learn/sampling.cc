#include "learn/sampling.h"

#include <algorithm>

namespace treering {

ColumnMask sample_columns(const BinLayout& layout, const ColumnMask& allowed, float fraction,
                          RandomKey key) {
  if (fraction == 1 || layout.columns.empty()) return allowed;
  std::vector<std::pair<std::uint64_t, std::size_t>> draws;
  for (std::size_t i = 0; i < layout.columns.size(); ++i) {
    if (allowed.empty() || allowed[i] != 0)
      draws.emplace_back(draw_of_feature(key, layout.columns[i].feature), i);
  }
  const auto end =
      draws.begin() + static_cast<std::ptrdiff_t>(columns_kept(fraction, draws.size()));
  std::nth_element(draws.begin(), end, draws.end());
  ColumnMask chosen(layout.columns.size());
  for (auto draw = draws.begin(); draw != end; ++draw) chosen[draw->second] = 1;
  return chosen;
}

}  // namespace treering
