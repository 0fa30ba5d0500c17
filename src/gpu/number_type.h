#pragma once

#include <cstddef>
#include <cstdint>

namespace treering::gpu {

// The element types of the arrays that other libraries hand over.
enum class NumberType : std::uint8_t {
  kBool,
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kFloat16,
  kBfloat16,
  kInt32,
  kUint32,
  kFloat32,
  kInt64,
  kUint64,
  kFloat64,
};

constexpr std::size_t bytes_of(NumberType type) {
  if (type < NumberType::kInt16) return 1;
  if (type < NumberType::kInt32) return 2;
  return type < NumberType::kInt64 ? 4 : 8;
}

}  // namespace treering::gpu
