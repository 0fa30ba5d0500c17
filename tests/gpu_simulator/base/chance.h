#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/random.h"

namespace gpu_simulator {

// Gives back what `Chance::allocate` made.
struct Release {
  std::size_t mapped = 0;  // 0 for memory from the heap

  void operator()(std::byte* data) const;
};

using Storage = std::unique_ptr<std::byte, Release>;

// The one source of all that hardware leaves open: the order of work, and what fresh memory holds.
class Chance {
 public:
  explicit Chance(std::uint64_t seed) : key_(seed) {}
  Chance(const Chance&) = delete;
  Chance& operator=(const Chance&) = delete;
  ~Chance();

  std::uint32_t below(std::size_t bound) {
    return static_cast<std::uint32_t>((key_[draws_++].bits() >> 32) * bound >> 32);
  }

  void scramble(std::span<std::byte> bytes);

  // Garbage, aligned to 256 bytes. A large block costs only the pages that are touched.
  Storage allocate(std::size_t size);

 private:
  void make_garbage();

  treering::RandomKey key_;
  std::uint64_t draws_ = 0;
  int garbage_file_ = -1;
  Storage garbage_;
};

}  // namespace gpu_simulator
