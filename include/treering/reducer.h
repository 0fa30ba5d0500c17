#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace treering {

enum class Op : std::uint8_t { kNone, kSum, kMin, kMax, kBitOr, kBitAnd, kBitXor, kCustom };
enum class Kind : std::uint8_t { kOpaque, kSigned, kUnsigned, kFloat };

// How to combine two buffers, element by element. It must be associative and commutative.
struct Reducer {
  Op op = Op::kNone;
  Kind kind = Kind::kOpaque;
  std::uint32_t element_size = 1;
  // into[i] = combine(into[i], from[i]) over `bytes` bytes. Neither need be aligned.
  void (*apply)(std::byte* into, const std::byte* from, std::size_t bytes,
                std::size_t element_size) = nullptr;
};

template <class T>
constexpr Kind kind_of() {
  if (std::is_integral_v<T>) return std::is_signed_v<T> ? Kind::kSigned : Kind::kUnsigned;
  return std::is_floating_point_v<T> ? Kind::kFloat : Kind::kOpaque;
}

// From a lambda without captures that takes two values and returns one.
template <class T, class Combine>
Reducer make_reducer(Combine /*combine*/, Op op = Op::kCustom) {
  static_assert(std::is_trivially_copyable_v<T>);
  return {op, kind_of<T>(), sizeof(T),
          [](std::byte* into, const std::byte* from, std::size_t bytes, std::size_t /*size*/) {
            for (std::size_t at = 0; at < bytes; at += sizeof(T)) {
              T a;
              T b;
              std::memcpy(&a, into + at, sizeof(T));
              std::memcpy(&b, from + at, sizeof(T));
              const T result = Combine{}(a, b);
              std::memcpy(into + at, &result, sizeof(T));
            }
          }};
}

template <class T>
Reducer sum_of() {
  if constexpr (std::is_integral_v<T>) {
    // Integers wrap around, so the order of the sum does not matter even if it overflows.
    return make_reducer<T>(
        [](T a, T b) {
          return static_cast<T>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
        },
        Op::kSum);
  } else {
    return make_reducer<T>([](T a, const T& b) { return a += b; }, Op::kSum);
  }
}

template <class T>
Reducer min_of() {
  return make_reducer<T>([](T a, T b) { return b < a ? b : a; }, Op::kMin);
}

template <class T>
Reducer max_of() {
  return make_reducer<T>([](T a, T b) { return a < b ? b : a; }, Op::kMax);
}

template <class T>
Reducer bit_or_of() {
  return make_reducer<T>([](T a, T b) { return static_cast<T>(a | b); }, Op::kBitOr);
}

template <class T>
Reducer bit_and_of() {
  return make_reducer<T>([](T a, T b) { return static_cast<T>(a & b); }, Op::kBitAnd);
}

template <class T>
Reducer bit_xor_of() {
  return make_reducer<T>([](T a, T b) { return static_cast<T>(a ^ b); }, Op::kBitXor);
}

}  // namespace treering
