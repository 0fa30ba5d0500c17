#pragma once

// The terms whose sum is a fingerprint. The host and the GPU's kernels run the same code.

#include <bit>
#include <cstdint>

namespace treering {

constexpr std::uint64_t scramble_bits(std::uint64_t x) {
  x = (x ^ x >> 32) * 0x9E3779B97F4A7C15;
  x = (x ^ x >> 29) * 0xBF58476D1CE4E5B9;
  return x ^ x >> 32;
}

// `row` counts over all workers.
constexpr std::uint64_t hash_row(std::uint64_t row) { return scramble_bits(row + 1); }

constexpr std::uint64_t hash_cell(std::uint64_t row_hash, std::uint64_t column, float value) {
  return scramble_bits(row_hash + (column << 32 | std::bit_cast<std::uint32_t>(value)));
}

}  // namespace treering
