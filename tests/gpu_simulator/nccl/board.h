#pragma once

// The shared memory in which the ranks of one unique id meet. Each writes only its own seat and
// takes no lock, so a rank may be killed at any moment. It has no name, and ends with its last
// user.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "gpu_simulator/nccl/api.h"

namespace gpu_simulator::nccl {

inline constexpr int kMaxRanks = 64;
inline constexpr std::size_t kWindowBytes = std::size_t{512} << 10;

// What must be the same in every rank's call.
struct Shape {
  std::size_t count;
  ncclDataType_t type;
  ncclRedOp_t op;

  bool operator==(const Shape&) const = default;
};

// One step's part of a rank's input.
struct Window {
  Shape shape;
  std::array<std::byte, kWindowBytes> bytes;
};

enum class Stage : std::uint8_t { kEmpty, kTaken, kJoined, kConnected };

// It starts as zeros.
struct Seat {
  std::atomic<Stage> stage;
  std::size_t ranks;
  std::size_t host;
  int gpu;
  // Step n uses window n % 2. That is free again once every rank has posted step n + 1.
  std::atomic<std::uint64_t> steps_posted;
  std::array<Window, 2> windows;
};

struct Board {
  std::uint64_t nonce;
  std::array<Seat, kMaxRanks> seats;
};

// This process keeps the board until all of its ranks have come.
ncclUniqueId make_board();

// Null if no process has it any more.
std::shared_ptr<Board> find_board(const ncclUniqueId& id);

}  // namespace gpu_simulator::nccl
