#include "gpu_simulator/nccl/board.h"

#include <sys/shm.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "gpu_simulator/nccl/failure.h"

namespace gpu_simulator::nccl {
namespace {

struct Address {
  std::uint64_t nonce;  // the system uses a segment's number again
  std::int64_t segment;
};

std::shared_ptr<Board> attach(int segment) {
  void* const memory = ::shmat(segment, nullptr, 0);
  if (address_of(memory) == ~std::uintptr_t{0}) return nullptr;
  return {static_cast<Board*>(memory), ::shmdt};
}

bool is_full(const std::shared_ptr<Board>& board) {
  const auto joined = [](const Seat& seat) { return seat.stage >= Stage::kJoined; };
  const Seat* const first = board->seats.data();
  return joined(*first) && std::all_of(first, first + first->ranks, joined);
}

}  // namespace

ncclUniqueId make_board() {
  static auto* const kept = new std::vector<std::shared_ptr<Board>>;
  std::erase_if(*kept, is_full);
  const int segment = ::shmget(IPC_PRIVATE, sizeof(Board), 0600 | SHM_NORESERVE);
  const std::shared_ptr<Board> board = attach(segment);
  // Linux lets others attach a removed segment for as long as anyone has it.
  ::shmctl(segment, IPC_RMID, nullptr);
  if (!board) misuse(ncclSystemError, "the host gives no System V shared memory");
  kept->push_back(board);
  std::random_device random;
  board->nonce = std::uniform_int_distribution<std::uint64_t>(1)(random);
  const Address address = {board->nonce, segment};
  ncclUniqueId id{};
  std::memcpy(id.internal.data(), &address, sizeof address);
  return id;
}

std::shared_ptr<Board> find_board(const ncclUniqueId& id) {
  Address address{};
  std::memcpy(&address, id.internal.data(), sizeof address);
  const auto segment = static_cast<int>(address.segment);
  shmid_ds status{};
  if (::shmctl(segment, IPC_STAT, &status) != 0 || status.shm_segsz != sizeof(Board))
    return nullptr;
  const std::shared_ptr<Board> board = attach(segment);
  return board && board->nonce == address.nonce ? board : nullptr;
}

}  // namespace gpu_simulator::nccl
