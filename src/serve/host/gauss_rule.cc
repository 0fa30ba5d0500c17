#include "serve/host/gauss_rule.h"

#include <cmath>
#include <numbers>
#include <utility>

namespace treering {
namespace {

constexpr int kNewtonSteps = 8;

// Returns the value and the derivative of a Legendre polynomial.
std::pair<double, double> legendre(std::size_t degree, double x) {
  double lower = 1;
  double value = x;
  for (std::size_t i = 1; i < degree; ++i) {
    const auto k = static_cast<double>(i);
    lower = std::exchange(value, ((2 * k + 1) * x * value - k * lower) / (k + 1));
  }
  return {value, static_cast<double>(degree) * (x * value - lower) / (x * x - 1)};
}

}  // namespace

GaussRule::GaussRule(std::size_t count) : points(count), weights(count) {
  for (std::size_t i = 0; i < count; ++i) {
    const double turn = (static_cast<double>(i) + 0.75) / (static_cast<double>(count) + 0.5);
    // The initial guess is rounded, so that the last bits of the platform's cos do not matter.
    double x = std::round(std::cos(std::numbers::pi * turn) * 0x1p24) * 0x1p-24;
    for (int step = 0; step < kNewtonSteps; ++step) {
      const auto [value, slope] = legendre(count, x);
      x -= value / slope;
    }
    const double slope = legendre(count, x).second;
    points[i] = (1 - x) / 2;
    weights[i] = 1 / ((1 - x * x) * slope * slope);
  }
}

}  // namespace treering
