#pragma once

// One rank. Nothing tells it that a peer has died or aborted: it just goes on waiting.

#include <span>
#include <vector>

#include "gpu_simulator/nccl/board.h"
#include "gpu_simulator/runtime/machine.h"

namespace gpu_simulator::nccl {

struct Job;

struct Communicator {
  ncclUniqueId id{};
  std::size_t rank = 0;
  std::size_t ranks = 0;
  int device = 0;
  bool blocking = true;
  bool ring_only = false;

  ncclResult_t state = ncclInProgress;  // an error sticks
  bool aborted = false;
  std::shared_ptr<Board> board;
  std::shared_ptr<Job> job;     // while it is in progress
  std::vector<Mark> last_work;  // its calls run in order, even on different streams

  // Its last call. Set-up is number 0.
  std::uint64_t call = 0;
  std::uint64_t calling_thread = 0;
  std::uint64_t calling_group = 0;

  std::span<Seat> seats() const { return {board->seats.data(), ranks}; }

  // Each of these tells the others that this rank has come so far, and returns whether all have.
  bool join(const Settings& settings);
  bool connect() const;  // NCCL makes its links in the first collective
};

}  // namespace gpu_simulator::nccl
