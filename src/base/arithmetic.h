#pragma once

// Arithmetic that gives the same bits on every CPU, SIMD width and GPU: only IEEE + - * / and
// integer operations, never the platform's exp or log, built with contraction off.
//
// Everything is constexpr, which is what lets nvcc call it from kernels, and free of branches that
// would stop a compiler from vectorising a loop over rows.

#include <bit>
#include <cstdint>
#include <numbers>

namespace treering {

template <class T>
constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

template <class T>
constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
constexpr T magnitude(T x) {
  return x < 0 ? -x : x;
}

template <class T>
constexpr bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression): std::isnan is not constexpr
}

constexpr bool is_finite(float x) { return magnitude(x) <= 0x1.fffffep127F; }

// Counts the `values` that are at most `limit`. They must be in ascending order.
template <class T>
constexpr std::uint32_t count_up_to(const T* values, std::uint32_t size, T limit) {
  std::uint32_t count = 0;
  while (count < size) {
    const std::uint32_t middle = count + (size - count) / 2;
    if (values[middle] <= limit) {
      count = middle + 1;
    } else {
      size = middle;
    }
  }
  return count;
}

template <class T>
constexpr bool is_among(const T* ascending, std::uint32_t size, T value) {
  const std::uint32_t count = count_up_to(ascending, size, value);
  return count > 0 && ascending[count - 1] == value;
}

// The error is at most 2 ulp. Arguments are clamped so that the result is a normal float.
constexpr float exact_exp(float x) {
  constexpr float kRounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  constexpr float kLog2E = std::numbers::log2e_v<float>;
  // NOLINTNEXTLINE(modernize-use-std-numbers): few bits, so that n * kLn2High is exact.
  constexpr float kLn2High = 0x1.62ep-1F;
  constexpr float kLn2Low = 0x1.0bfbe8p-15F;
  x = smaller(larger(x, -87.0F), 88.0F);
  const float shifted = x * kLog2E + kRounder;
  const float n = shifted - kRounder;
  const float r = (x - n * kLn2High) - n * kLn2Low;
  float series = 1.0F / 5040;
  series = series * r + 1.0F / 720;
  series = series * r + 1.0F / 120;
  series = series * r + 1.0F / 24;
  series = series * r + 1.0F / 6;
  series = series * r + 0.5F;
  series = series * r + 1.0F;
  series = series * r + 1.0F;
  return series * std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127U) << 23);
}

// For positive normal numbers, with a relative error under 1e-13.
constexpr double exact_log(double x) {
  constexpr std::uint64_t kOne = 0x3FF0000000000000;
  constexpr std::uint64_t kRootOfHalf = 0x3FE6A09E667F3BCD;
  constexpr std::uint64_t kFraction = (std::uint64_t{1} << 52) - 1;
  constexpr double kLn2 = std::numbers::ln2;
  // x = m * 2^e with m in [sqrt(1/2), sqrt(2)), and log m = 2 atanh((m - 1) / (m + 1)).
  const std::uint64_t bits = std::bit_cast<std::uint64_t>(x) + (kOne - kRootOfHalf);
  const double e = std::bit_cast<double>((bits >> 52) | 0x4330000000000000U) - (0x1p52 + 1023);
  const auto m = std::bit_cast<double>((bits & kFraction) + kRootOfHalf);
  const double s = (m - 1) / (m + 1);
  const double z = s * s;
  double series = 1.0 / 15;
  series = series * z + 1.0 / 13;
  series = series * z + 1.0 / 11;
  series = series * z + 1.0 / 9;
  series = series * z + 1.0 / 7;
  series = series * z + 1.0 / 5;
  series = series * z + 1.0 / 3;
  series = series * z + 1.0;
  return e * kLn2 + 2 * s * series;
}

constexpr float sigmoid(float x) { return 1.0F / (1.0F + exact_exp(-x)); }

// Maps a float to an integer with the same sort order.
constexpr std::uint32_t order_key(float x) {
  const auto bits = std::bit_cast<std::uint32_t>(x);
  return bits ^ ((0U - (bits >> 31)) | 0x80000000U);
}

constexpr float from_order_key(std::uint32_t key) {
  return std::bit_cast<float>(key ^ (((key >> 31) - 1U) | 0x80000000U));
}

}  // namespace treering
