#pragma once

// The calls of one group, from its end until they have taken effect. NCCL gives that to a thread of
// its own. Here it moves only when polled, so a stream that is used too early has the wrong order.

#include <optional>
#include <vector>

#include "gpu_simulator/nccl/allreduce.h"

namespace gpu_simulator::nccl {

struct Request {
  std::shared_ptr<Communicator> communicator;
  std::optional<Allreduce> allreduce;  // without one, it is the set-up
};

struct Job : std::enable_shared_from_this<Job> {
  std::vector<Request> requests;
  ncclResult_t state = ncclInProgress;

  // Lets the other ranks know of the calls, and puts nothing on a stream yet.
  void start(Machine& machine);

  // Finishes, if the other ranks have come far enough.
  void poll(Machine& machine);

  void finish(ncclResult_t result);

 private:
  bool meet(const Settings& settings);
};

}  // namespace gpu_simulator::nccl
