#pragma once

#include <cstddef>

namespace treering {

// For one model. Each marker of missing values costs a pass over the rows that it scores.
inline constexpr std::size_t kMaxMarkers = 256;

}  // namespace treering
