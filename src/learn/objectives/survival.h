#pragma once

// The accelerated failure time model (survival:aft): log(time) = margin + scale * noise, where the
// time is only known to lie in an interval. The CPU and the GPU kernels share this code.

#include <cstdint>

#include "learn/objectives/functions.h"

namespace treering {

enum class Noise : std::uint8_t { kNormal, kLogistic, kExtreme };

// The noise distribution, evaluated at one point.
struct NoiseAt {
  double density = 0;
  double slope = 0;      // the first derivative of log(density)
  double curvature = 0;  // minus its second derivative
  double below = 0;      // the CDF; it and `above`, 1 - CDF, are each accurate in their own tail
  double above = 0;
};

constexpr NoiseAt noise_at(Noise noise, double z) {
  if (noise == Noise::kExtreme) {
    const double w = wide_exp(z);
    const double above = wide_exp(-w);
    return {wide_exp(z - w), 1 - w, w, w < 1e-6 ? w * (1 - w / 2) : 1 - above, above};
  }
  const bool normal = noise == Noise::kNormal;
  const double tail =
      normal ? wide_erfc(magnitude(z) / std::numbers::sqrt2) / 2 : 1 / (1 + wide_exp(magnitude(z)));
  const double below = z < 0 ? tail : 1 - tail;
  const double above = z < 0 ? 1 - tail : tail;
  if (normal) return {wide_exp(-z * z / 2 - kLogRootOfTwoPi), -z, 1, below, above};
  return {below * above, above - below, 2 * below * above, below, above};
}

struct Survival {
  double likelihood = 0;
  double gradient = 0;
  double hessian = 0;
};

constexpr Survival survival(Noise noise, double scale, float margin, float lower, float upper) {
  const auto at = [&](float time) {
    return noise_at(noise, (exact_log(larger<double>(time, 1e-45)) - margin) / scale);
  };
  const NoiseAt low = lower > 0 || lower == upper ? at(lower) : NoiseAt{.above = 1};
  if (lower == upper) {
    return {low.density / (scale * larger<double>(lower, 1e-45)), low.slope / scale,
            low.curvature / (scale * scale)};
  }
  const NoiseAt high = is_finite(upper) ? at(upper) : NoiseAt{.below = 1};
  const bool late = low.above < 0.5;
  const double probability = late ? low.above - high.above : high.below - low.below;
  if (probability < 1e-100) {
    // The prediction is so far from the interval that only its nearer end matters.
    return {0, (late ? low.slope : high.slope) / scale,
            (late ? low.curvature : high.curvature) / (scale * scale)};
  }
  const double slope = (high.density - low.density) / probability;
  const double turn = (high.density * high.slope - low.density * low.slope) / probability;
  return {probability, slope / scale, (slope * slope - turn) / (scale * scale)};
}

}  // namespace treering
