#pragma once

// Sums over rows are sums of integers, so neither the order nor the grouping of rows can matter.

#include <array>
#include <bit>
#include <cstdint>

#include "base/arithmetic.h"

namespace treering {

// The power of two that turns values up to `largest` into integers as large as possible, such that
// `count` of them still fit 62 bits. Both arguments must be global values. It is not constexpr, to
// keep it out of kernels: there nvcc 13.0 compiles std::bit_width to 0, with no warning.
inline double fixed_point_scale(float largest, std::uint64_t count) {
  if (largest == 0) return 1;
  const int bits = smaller(50, 62 - static_cast<int>(std::bit_width(count)));
  const int above = static_cast<int>(std::bit_cast<std::uint64_t>(double{largest}) >> 52) - 1022;
  return std::bit_cast<double>(static_cast<std::uint64_t>(1023 + bits - above) << 52);
}

// Adding this to a double leaves the nearest integer in the low bits of the sum.
inline constexpr double kFixedRounder = 0x1.8p52;

// Rounds to the nearest integer, for magnitudes up to 2^51. AVX2 has no instruction for this.
constexpr std::int64_t to_fixed(double scaled) {
  return static_cast<std::int64_t>(std::bit_cast<std::uint64_t>(scaled + kFixedRounder) -
                                   std::bit_cast<std::uint64_t>(kFixedRounder));
}

// For weights and hessians: a positive value never rounds to 0.
constexpr std::int64_t to_fixed_positive(double scaled) {
  return to_fixed(larger(scaled, scaled > 0 ? 1.0 : 0.0));
}

// The sum of doubles with no rounding at all: one long integer that spans their whole range. It
// needs no scale, and so no agreement between workers beforehand.
class ExactSum {
 public:
  static constexpr unsigned kLimbBits = 32;
  using Limbs = std::array<std::int64_t, 2048 / kLimbBits + 4>;

  // What one value adds to three consecutive limbs.
  struct Term {
    unsigned first_limb;
    std::array<std::int64_t, 3> parts;
  };

  static constexpr Term term_of(double value) {
    const auto bits = std::bit_cast<std::uint64_t>(value);
    const auto exponent = static_cast<unsigned>(bits >> 52) & 0x7FFU;
    const std::uint64_t digits =
        (bits & ((std::uint64_t{1} << 52) - 1)) | (std::uint64_t{exponent != 0} << 52);
    const unsigned position = larger(exponent, 1U);
    const unsigned shift = position % kLimbBits;
    const std::uint64_t high = digits >> (kLimbBits - shift);
    const std::int64_t sign = 1 - 2 * static_cast<std::int64_t>(bits >> 63);
    return {position / kLimbBits,
            {sign * static_cast<std::uint32_t>(digits << shift),
             sign * static_cast<std::uint32_t>(high),
             sign * static_cast<std::int64_t>(high >> kLimbBits)}};
  }

  ExactSum() = default;
  // `limbs` may hold the sums of up to 2^31 terms, without carries.
  explicit ExactSum(const Limbs& limbs) : limbs_(limbs) { carry(); }

  // Call `carry` at least every 2^31 values, and before adding two sums up.
  constexpr void add(double value) {
    const auto [first_limb, parts] = term_of(value);
    limbs_[first_limb] += parts[0];
    limbs_[first_limb + 1] += parts[1];
    limbs_[first_limb + 2] += parts[2];
  }

  void carry();
  ExactSum& operator+=(const ExactSum& other);
  double value() const;

 private:
  Limbs limbs_{};
};

}  // namespace treering
