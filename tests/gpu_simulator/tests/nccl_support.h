#pragma once

#include <utility>

#include "gpu_simulator/nccl/api.h"
#include "gpu_simulator/tests/support.h"

namespace gpu_simulator {

// Nothing here depends on time: a call that survives this many polls has had every chance to end.
inline constexpr int kPolls = 300;

inline ncclUniqueId make_id() {
  ncclUniqueId id{};
  if (ncclGetUniqueId(&id) != ncclSuccess) throw std::runtime_error(ncclGetLastError(nullptr));
  return id;
}

// One rank on a stream of its own, which does not block unless told to.
class Rank {
 public:
  explicit Rank(int device) : device_(device) {
    check(cudaSetDevice(device));
    stream = make_stream();
  }
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;
  ~Rank() { abort(); }

  ncclResult_t join(const ncclUniqueId& id, int rank, int ranks, bool blocking = false) {
    check(cudaSetDevice(device_));
    ncclConfig_t config{.blocking = blocking ? 1 : 0};
    return ncclCommInitRankConfig(&communicator, ranks, id, rank, &config);
  }

  ncclResult_t sum(std::int64_t* values, std::size_t count) const {
    return ncclAllReduce(values, values, count, ncclInt64, ncclSum, communicator, stream);
  }

  ncclResult_t abort() { return ncclCommAbort(std::exchange(communicator, nullptr)); }

  ncclResult_t state() const {
    ncclResult_t state = ncclSuccess;
    const ncclResult_t result = ncclCommGetAsyncError(communicator, &state);
    return result == ncclSuccess ? state : result;
  }

  // The state that its last call ends in.
  ncclResult_t settle() const {
    ncclResult_t result = state();
    while (result == ncclInProgress) result = state();
    return result;
  }

  bool stays_in_progress() const {
    for (int i = 0; i < kPolls; ++i) {
      if (state() != ncclInProgress) return false;
    }
    return true;
  }

  // Whether its stream stays busy while NCCL sees nothing wrong.
  bool hangs() const {
    for (int i = 0; i < kPolls; ++i) {
      if (cudaStreamQuery(stream) != cudaErrorNotReady || state() != ncclSuccess) return false;
    }
    return true;
  }

  ncclComm_t communicator = nullptr;
  cudaStream_t stream = nullptr;

 private:
  int device_;
};

}  // namespace gpu_simulator
