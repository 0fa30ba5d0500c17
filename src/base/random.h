#pragma once

#include <cstdint>

namespace treering {

// Random bits as a pure function of an address such as (seed, round, purpose, row). With no state
// to advance, it cannot matter which worker or thread asks, or in what order.
class RandomKey {
 public:
  constexpr explicit RandomKey(std::uint64_t seed) : bits_(mix(seed)) {}

  constexpr RandomKey operator[](std::uint64_t index) const {
    return RandomKey(bits_ + (index + 1) * 0x9E3779B97F4A7C15);
  }
  constexpr std::uint64_t bits() const { return bits_; }

  constexpr bool chance(float probability) const {
    return (bits_ >> 32) < static_cast<std::uint64_t>(double{probability} * 0x1p32);
  }

 private:
  // SplitMix64's finaliser.
  static constexpr std::uint64_t mix(std::uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return x ^ (x >> 31);
  }

  std::uint64_t bits_;
};

}  // namespace treering
