#include "gpu_simulator/nccl/job.h"

#include "gpu_simulator/nccl/failure.h"

namespace gpu_simulator::nccl {

bool Job::meet(const Settings& settings) {
  bool all = true;
  const ncclResult_t result = attempt([&] {
    for (const auto& [communicator, allreduce] : requests) {
      all &= allreduce ? communicator->connect() : communicator->join(settings);
    }
  });
  if (result != ncclSuccess) finish(result);
  return all && result == ncclSuccess;
}

void Job::start(Machine& machine) {
  for (const Request& request : requests) {
    request.communicator->state = ncclInProgress;
    request.communicator->job = shared_from_this();
  }
  meet(machine.settings);
}

void Job::poll(Machine& machine) {
  if (state != ncclInProgress || !meet(machine.settings)) return;
  finish(attempt([&] {
    for (const Request& request : requests) {
      if (request.allreduce) request.allreduce->enqueue();
    }
  }));
}

void Job::finish(ncclResult_t result) {
  const std::shared_ptr<Job> alive = shared_from_this();
  state = result;
  for (const Request& request : std::exchange(requests, {})) {
    Communicator& communicator = *request.communicator;
    if (communicator.state == ncclInProgress) communicator.state = result;
    communicator.job.reset();
  }
}

}  // namespace gpu_simulator::nccl
