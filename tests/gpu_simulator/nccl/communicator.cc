#include "gpu_simulator/nccl/communicator.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "gpu_simulator/nccl/failure.h"

namespace gpu_simulator::nccl {
namespace {

std::size_t host_hash() {
  const char* const name = std::getenv("NCCL_HOSTID");
  return std::hash<std::string_view>{}(name == nullptr ? "" : name);
}

void take_seat(const Communicator& own, int gpu) {
  Seat& seat = own.seats()[own.rank];
  Stage empty = Stage::kEmpty;
  if (!seat.stage.compare_exchange_strong(empty, Stage::kTaken)) {
    misuse(ncclInvalidUsage, "rank {} has joined twice with one unique id", own.rank);
  }
  seat.ranks = own.ranks;
  seat.host = host_hash();
  seat.gpu = gpu;
  seat.stage = Stage::kJoined;
}

void check_devices(std::span<const Seat> seats) {
  for (std::size_t b = 0; b < seats.size(); ++b) {
    for (std::size_t a = 0; a < b; ++a) {
      if (seats[a].host != seats[b].host || seats[a].gpu != seats[b].gpu) continue;
      refuse(ncclInvalidUsage,
             fmt::format("duplicate GPU: ranks {} and {} are both on GPU {}", a, b, seats[a].gpu));
    }
  }
}

}  // namespace

bool Communicator::join(const Settings& settings) {
  if (settings.nccl_setup == Mishap::kHang) return false;
  if (settings.nccl_setup == Mishap::kFail) {
    refuse(ncclSystemError, "TREERING_SIMULATED_NCCL_SETUP made it fail");
  }
  if (!board) {
    board = find_board(id);
    if (!board) refuse(ncclSystemError, "no process holds this unique id");
    take_seat(*this, settings.gpus[static_cast<std::size_t>(device)]);
  }
  bool all = true;
  for (const Seat& seat : seats()) {
    if (seat.stage < Stage::kJoined) {
      all = false;
    } else if (seat.ranks != ranks) {
      misuse(ncclInvalidUsage, "rank {} counts {} ranks, and rank {} counts {}", rank, ranks,
             &seat - seats().data(), seat.ranks);
    }
  }
  if (all) check_devices(seats());
  return all;
}

bool Communicator::connect() const {
  seats()[rank].stage = Stage::kConnected;
  return std::ranges::all_of(seats(),
                             [](const Seat& seat) { return seat.stage == Stage::kConnected; });
}

}  // namespace gpu_simulator::nccl
