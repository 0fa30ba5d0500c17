#pragma once

// Special functions in double precision, for the less common losses. They give the same bits on
// every device; see base/arithmetic.h.

#include "base/arithmetic.h"

namespace treering {

// IEEE 754 rounds a square root correctly, so the builtin is reproducible. This is a template
// because some compilers reject the builtin in a plain constexpr function.
template <class T>
constexpr double square_root(T x) {
  return __builtin_sqrt(static_cast<double>(x));
}

// Computes exp(x) with a relative error under 1e-15. It clamps x so that the result is normal.
constexpr double wide_exp(double x) {
  constexpr double kRounder = 0x1.8p52;
  // NOLINTNEXTLINE(modernize-use-std-numbers): few bits, so that n * kLn2High is exact.
  constexpr double kLn2High = 0x1.62e42feep-1;
  constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
  x = smaller(larger(x, -700.0), 700.0);
  const double shifted = x * std::numbers::log2e + kRounder;
  const double n = shifted - kRounder;
  const double r = (x - n * kLn2High) - n * kLn2Low;
  double series = 1.0 / 479001600;
  series = series * r + 1.0 / 39916800;
  series = series * r + 1.0 / 3628800;
  series = series * r + 1.0 / 362880;
  series = series * r + 1.0 / 40320;
  series = series * r + 1.0 / 5040;
  series = series * r + 1.0 / 720;
  series = series * r + 1.0 / 120;
  series = series * r + 1.0 / 24;
  series = series * r + 1.0 / 6;
  series = series * r + 0.5;
  series = series * r + 1.0;
  series = series * r + 1.0;
  return series * std::bit_cast<double>((std::bit_cast<std::uint64_t>(shifted) + 1023U) << 52);
}

// Computes tanh(x) / x, which tends to 1 at 0.
constexpr double tanh_ratio(double x) {
  const double size = larger(magnitude(x), 1e-5);
  const double decay = wide_exp(-2 * size);
  return (1 - decay) / ((1 + decay) * size);
}

// Computes erfc(x) for x >= 0, with a relative error under 1e-12. The polynomial in 2t - 1
// interpolates erfc(x) exp(x^2) / t at the Chebyshev nodes.
constexpr double wide_erfc(double x) {
  const double t = 2 / (2 + x);
  const double u = 2 * t - 1;
  double p = -1.2222230189332835e-07;
  p = p * u + 2.3492037526969063e-07;
  p = p * u + 6.1763057601638128e-07;
  p = p * u - 2.0077537843271323e-06;
  p = p * u - 1.2860599733693046e-07;
  p = p * u + 8.1320090191040563e-06;
  p = p * u - 1.1132643970469012e-05;
  p = p * u - 1.7076569687752024e-05;
  p = p * u + 7.2347246654508603e-05;
  p = p * u - 1.7195005060138534e-05;
  p = p * u - 3.3156254316530097e-04;
  p = p * u + 4.1865160913726198e-04;
  p = p * u + 1.5453092507825854e-03;
  p = p * u - 3.2395930918903628e-03;
  p = p * u - 1.0755331127887844e-02;
  p = p * u + 1.8221115788743757e-02;
  p = p * u + 1.3973604628109509e-01;
  p = p * u + 3.4358034220629274e-01;
  p = p * u + 5.1079135262101139e-01;
  return wide_exp(-x * x) * t * p;
}

inline constexpr double kLogRootOfTwoPi = 0.91893853320467274;

// Computes log(n!) for n from 0 to the largest float. It applies Stirling's series to (n + 6)!,
// where the series is accurate, and divides out the six extra factors.
constexpr double log_factorial(double n) {
  const double steps = (n + 1) * (n + 2) * (n + 3) * (n + 4) * (n + 5) * (n + 6);
  const double x = n + 7;
  const double z = 1 / (x * x);
  const double rest = (1.0 / 12 - z * (1.0 / 360 - z * (1.0 / 1260 - z / 1680))) / x;
  return (x - 0.5) * exact_log(x) - x + kLogRootOfTwoPi + rest - exact_log(steps);
}

}  // namespace treering
