#pragma once

// What an instruction can see and change.

#include <bit>
#include <span>
#include <type_traits>

#include "gpu_simulator/base/memory.h"
#include "gpu_simulator/control.h"
#include "gpu_simulator/interpreter/program.h"

namespace gpu_simulator {

// A variable or an allocation, and where its bytes are.
struct Region {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::byte* data = nullptr;
  std::size_t thread_stride = 0;  // each thread has its own local memory
  bool on_host = false;
};

class Profile;

// What all blocks of a launch share.
struct Surroundings {
  const Program& program;
  Memory& memory;
  Chance& chance;
  Counters& counters;
  int device;
  Profile* profile;  // null unless this launch is counted
};

struct WarpState {
  const Surroundings* around = nullptr;
  const Lanes* constants = nullptr;
  Lanes* registers = nullptr;
  std::span<const Region> variables;
  unsigned first_thread = 0;
  unsigned blamed_lane = 0;  // set before a Fault is thrown

  const Lanes& read(Slot slot) const {
    return (slot < kConstant ? registers : constants)[slot & ~kConstant];
  }

  // The lanes in which a predicate holds.
  Mask where(Slot predicate) const {
    const Lanes& values = read(predicate);
    Mask mask = 0;
#pragma GCC unroll 32
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      mask |= static_cast<Mask>(values[lane] & 1) << lane;
    }
    return mask;
  }
};

inline unsigned first_lane(Mask mask) { return static_cast<unsigned>(std::countr_zero(mask)); }
inline bool has_lane(Mask mask, unsigned lane) { return (mask >> lane & 1) != 0; }

template <class Visit>
[[gnu::always_inline]] inline void for_lanes(Mask mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(first_lane(mask));
}

template <class T>
T from_bits(std::uint64_t bits) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(bits);
  } else if constexpr (std::is_same_v<T, bool>) {
    return (bits & 1) != 0;
  } else {
    return static_cast<T>(bits);
  }
}

template <class T>
std::uint64_t to_bits(T value) {
  if constexpr (std::is_same_v<T, float>) {
    // A GPU's float arithmetic has one NaN, and it is not the host's.
    return value != value ? 0x7FFFFFFFU : std::bit_cast<std::uint32_t>(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<std::uint64_t>(value);
  } else {
    return static_cast<std::uint64_t>(value);
  }
}

}  // namespace gpu_simulator
