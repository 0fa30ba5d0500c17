#pragma once

// Gradient pairs, and the fixed-point form in which they are summed. Integer sums do not depend on
// the order of rows, so every device and every sharding gives the same histograms.

#include <bit>
#include <cstdint>
#include <limits>

#include "base/fixed_point.h"
#include "base/random.h"

namespace treering {

struct alignas(8) GradientPair {
  float gradient;
  float hessian;
};

// Returns |x| as an integer that sorts in the same order, with NaN above everything.
constexpr std::int32_t magnitude_bits(float x) {
  return std::bit_cast<std::int32_t>(x) & INT32_MAX;
}

// Inverts `magnitude_bits`, except that NaN becomes infinity.
constexpr float from_magnitude_bits(std::int32_t bits) {
  return std::bit_cast<float>(
      smaller(bits, magnitude_bits(std::numeric_limits<float>::infinity())));
}

// A sum in fixed point: each field is the real value times its GradientScale.
struct alignas(16) GradientSum {
  std::int64_t gradient = 0;
  std::int64_t hessian = 0;

  constexpr GradientSum& operator+=(const GradientSum& other) { return *this = *this + other; }
  constexpr GradientSum operator+(const GradientSum& other) const {
    return {gradient + other.gradient, hessian + other.hessian};
  }
  constexpr GradientSum operator-(const GradientSum& other) const {
    return {gradient - other.gradient, hessian - other.hessian};
  }
  constexpr bool operator==(const GradientSum&) const = default;
};

struct GradientScale {
  double gradient = 1;
  double hessian = 1;

  constexpr GradientSum to_fixed_point(GradientPair pair) const {
    return {to_fixed(pair.gradient * gradient), to_fixed_positive(pair.hessian * hessian)};
  }
};

// The rows that `subsample` keeps for a tree.
struct RowSample {
  RandomKey key{0};
  float fraction = 1;

  constexpr bool has(std::uint64_t global_row) const { return key[global_row].chance(fraction); }
};

}  // namespace treering
