#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace treering {

// JSON whose floating-point numbers are float32. They are written with the fewest digits that
// round-trip, and always with a point or an exponent, since XGBoost rejects them otherwise.
using Json = nlohmann::basic_json<std::map, std::vector, std::string, bool, std::int64_t,
                                  std::uint64_t, float>;

// Clamps infinities and turns NaN into 0, since JSON can hold neither.
inline float to_finite(float value) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  return std::isnan(value) ? 0 : std::clamp(value, -kLargest, kLargest);
}

}  // namespace treering
