#pragma once

// A kernel, decoded.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "gpu_simulator/ptx/parser.h"

namespace gpu_simulator {

inline constexpr unsigned kWarpSize = 32;

using Mask = std::uint32_t;  // a bit for each lane of a warp
inline constexpr Mask kAllLanes = ~Mask{0};

// One register of a whole warp. A narrow value is extended when written and cut when read.
using Lanes = std::array<std::uint64_t, kWarpSize>;

// The index of a register, or kConstant plus the index of a constant.
using Slot = std::uint32_t;
inline constexpr Slot kConstant = 1U << 31;
inline constexpr Slot kNoSlot = ~Slot{0};

// What an instruction does to the order of execution.
enum class Flow : std::uint8_t {
  kNext,
  kStore,  // to memory that other threads see
  kBranch,
  kExit,
  kSleep,
  kWarpWide,  // waits for the lanes in `members`
  kBarrier,
};

enum class BarrierVote : std::uint8_t { kNone, kAll, kAny, kCount };

// What an instruction adds to its kernel's counts.
enum class Cost : std::uint8_t { kNone, kLoad, kStore, kAtomic, kDouble, kDoubleDivision };

struct Instruction;
struct WarpState;
using Handler = void (*)(const Instruction&, WarpState&, Mask);

struct Instruction {
  Handler run = nullptr;
  Flow flow = Flow::kNext;
  Space space = Space::kGeneric;
  BarrierVote vote = BarrierVote::kNone;
  Cost cost = Cost::kNone;
  std::uint8_t access_bytes = 0;
  bool guard_negated = false;
  Slot guard = kNoSlot;
  Slot members = kNoSlot;
  std::array<Slot, 4> out = {kNoSlot, kNoSlot, kNoSlot, kNoSlot};
  std::array<Slot, 5> in = {kNoSlot, kNoSlot, kNoSlot, kNoSlot, kNoSlot};
  std::uint32_t target = 0;
  std::uint64_t offset = 0;
  std::string_view text;
};

// Registers that tell a thread where it is, in the order of `special_values`.
inline constexpr std::array<std::string_view, 20> kSpecialNames = {
    "%tid.x",       "%tid.y",       "%tid.z",       "%ntid.x",      "%ntid.y",
    "%ntid.z",      "%ctaid.x",     "%ctaid.y",     "%ctaid.z",     "%nctaid.x",
    "%nctaid.y",    "%nctaid.z",    "%laneid",      "%warpid",      "%lanemask_eq",
    "%lanemask_lt", "%lanemask_le", "%lanemask_gt", "%lanemask_ge", "%dynamic_smem_size"};

// Each variable has addresses of its own, far from the others and below those of real memory. So
// an index past one never lands in the next, and an address is the same in every state space.
inline constexpr unsigned kVariableBits = 20;
inline constexpr std::size_t kMaxVariables = 2000;

// An address in shared memory is computed in 32 bits.
inline std::uint64_t address_bits(Space space) {
  return space == Space::kShared ? 0xFFFFFFFF : ~std::uint64_t{0};
}

// A shared array is aligned as it was declared, and no better.
inline std::uint64_t variable_address(std::size_t index, const Variable& variable) {
  return ((index + 1) << kVariableBits) + (1U << (kVariableBits - 2)) +
         (variable.space == Space::kShared ? variable.alignment : 0);
}

struct Program {
  std::vector<Instruction> instructions;
  std::vector<Lanes> constants;
  std::vector<std::pair<std::size_t, Slot>> specials;  // by index in kSpecialNames
  std::vector<Variable> variables;                     // the parameters come first
  std::size_t parameters = 0;
  std::size_t registers = 0;
  std::uint64_t max_threads = 0;

  std::size_t bytes_in(Space space) const {
    std::size_t bytes = 0;
    for (const Variable& variable : variables) {
      if (variable.space != space) continue;
      bytes += -bytes % variable.alignment + variable.size;
    }
    return bytes;
  }
};

}  // namespace gpu_simulator
