#pragma once

// What one pass over many floats finds out: enough to tell whether all of them pass a check,
// without looking at them again. The host and the GPU's kernels run the same code.

#include <cstdint>
#include <limits>

#include "base/arithmetic.h"

namespace treering {

// All bytes of an empty summary are 0, and two summaries combine by maximum and bitwise or. So a
// loop over `add` vectorises, and a kernel can combine summaries with integer atomics.
struct ValueSummary {
  static constexpr std::uint32_t kNan = 1;
  static constexpr std::uint32_t kFraction = 2;
  static constexpr std::uint32_t kNegativeZero = 4;

  std::uint32_t lowest_key_inverted = 0;
  std::uint32_t highest_key = 0;
  std::uint32_t flags = 0;

  constexpr void add(float value) {
    constexpr float kAllWhole = 0x1p23F;  // no float from here on has a fraction
    const std::uint32_t key = order_key(value);
    const std::uint32_t is_number = value == value ? UINT32_MAX : 0;
    const auto size = std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & INT32_MAX);
    const float small = size < kAllWhole ? size : 0;
    add({~key & is_number, key & is_number,
         (~is_number & kNan) | ((small + kAllWhole) - kAllWhole != small ? kFraction : 0) |
             (key == order_key(-0.0F) ? kNegativeZero : 0)});
  }

  constexpr void add(const ValueSummary& other) {
    lowest_key_inverted = larger(lowest_key_inverted, other.lowest_key_inverted);
    highest_key = larger(highest_key, other.highest_key);
    flags |= other.flags;
  }

  constexpr bool has(std::uint32_t flag) const { return (flags & flag) != 0; }
  constexpr bool has_numbers() const { return highest_key != 0; }

  // These two ignore NaN, and require `has_numbers()`.
  constexpr float lowest() const { return from_order_key(~lowest_key_inverted); }
  constexpr float highest() const { return from_order_key(highest_key); }

  // Whether all values that are not NaN lie in this range, with both ends included.
  constexpr bool within(float low, float high) const {
    return !has_numbers() || (lowest() >= low && highest() <= high);
  }

  constexpr bool finite() const {
    return within(std::numeric_limits<float>::lowest(), std::numeric_limits<float>::max());
  }

  // Whether all values that are not NaN are whole numbers from 0 to `count` - 1.
  constexpr bool all_codes(std::size_t count) const {
    return !has(kFraction) && within(0, static_cast<float>(count) - 1);
  }
};

}  // namespace treering
