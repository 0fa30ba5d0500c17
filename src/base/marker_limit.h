#pragma once

#include <cstddef>

namespace treering {

// The most markers of missing values that a model may keep. Each costs a pass over the rows that
// the model scores.
inline constexpr std::size_t kMaxMarkers = 256;

}  // namespace treering
