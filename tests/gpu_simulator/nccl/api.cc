// NCCL's entry points, and its rules on groups. A call outside a group is a group of one.

#include "gpu_simulator/nccl/api.h"

#include <atomic>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <map>
#include <string_view>
#include <thread>

#include "gpu_simulator/nccl/failure.h"
#include "gpu_simulator/nccl/job.h"

using namespace gpu_simulator;
using namespace gpu_simulator::nccl;

namespace {

constexpr std::chrono::microseconds kPause{20};

std::atomic<std::uint64_t> threads_seen = 0;

// The calling thread's open group.
struct Group {
  std::uint64_t thread = ++threads_seen;
  std::uint64_t number = 0;
  int depth = 0;
  ncclResult_t error = ncclSuccess;
  std::vector<Request> requests;
};

thread_local Group group;

auto& communicators() {
  static auto* const live = new std::map<const void*, std::shared_ptr<Communicator>>;
  return *live;
}

std::shared_ptr<Communicator> find(ncclComm_t handle) {
  const auto found = communicators().find(handle);
  if (found == communicators().end()) {
    misuse(ncclInvalidArgument, "the communicator does not exist, or was aborted");
  }
  return found->second;
}

template <class Action>
ncclResult_t locked(Action action) {
  ncclResult_t result = ncclSuccess;
  with_machine([&](Machine& machine) { result = attempt([&] { action(machine); }); });
  return result;
}

// A call outside a group may wait for the other ranks, and then this thread never gets to the next.
void check_grouping(const Communicator& own) {
  for (const auto& [handle, other] : communicators()) {
    if (other.get() != &own && other->id.internal == own.id.internal && other->call >= own.call &&
        other->calling_thread == group.thread && other->calling_group != group.number) {
      misuse(ncclInvalidUsage, "one thread drives ranks {} and {}, but not in one group",
             other->rank, own.rank);
    }
  }
  if (!group.requests.empty() && group.requests[0].communicator->blocking != own.blocking) {
    misuse(ncclInvalidArgument, "a group has both blocking and non-blocking communicators");
  }
}

void add_to_group(Request request) {
  Communicator& own = *request.communicator;
  check_grouping(own);
  own.calling_thread = group.thread;
  own.calling_group = group.number;
  group.requests.push_back(std::move(request));
}

// `action` sets its second argument as soon as it knows the communicator, which an error then
// ruins.
template <class Action>
ncclResult_t grouped(Action action) {
  ncclGroupStart();
  std::shared_ptr<Communicator> own;
  const ncclResult_t result = locked([&](Machine& machine) {
    const ncclResult_t error = attempt([&] { action(machine, own); });
    if (error == ncclSuccess) return;
    if (own && !own->blocking) own->state = error;
    throw Failure{error};
  });
  if (group.error == ncclSuccess) group.error = result;
  const ncclResult_t ended = ncclGroupEnd();
  return result == ncclSuccess ? ended : result;
}

bool asks_for_ring() {
  const char* const algorithms = std::getenv("NCCL_ALGO");
  return algorithms != nullptr && std::string_view(algorithms) == "Ring";
}

bool is_blocking(const ncclConfig_t* config) {
  if (config == nullptr) return true;
  if (config->magic != ncclConfig_t{}.magic || config->size < sizeof(ncclConfig_t)) {
    misuse(ncclInvalidArgument, "the configuration is not initialised");
  }
  if (config->blocking != 0 && config->blocking != 1 && config->blocking != INT_MIN) {
    misuse(ncclInvalidArgument, "`blocking` cannot be {}", config->blocking);
  }
  return config->blocking != 0;
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  return locked(
      [&](Machine& machine) { *version = static_cast<int>(machine.settings.nccl_version); });
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return locked([&](Machine&) { *id = make_board(); });
}

ncclResult_t ncclGroupStart() {
  if (group.depth++ == 0) ++group.number;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group.depth == 0) {
    return locked([](Machine&) { misuse(ncclInvalidUsage, "ncclGroupEnd has no ncclGroupStart"); });
  }
  if (--group.depth > 0) return ncclSuccess;
  const auto job = std::make_shared<Job>();
  job->requests = std::exchange(group.requests, {});
  ncclResult_t result = std::exchange(group.error, ncclSuccess);
  if (job->requests.empty()) return result;
  const bool blocking = job->requests[0].communicator->blocking;
  with_machine([&](Machine& machine) {
    if (result != ncclSuccess) return job->finish(result);
    job->start(machine);
    result = ncclInProgress;
  });
  while (blocking && result == ncclInProgress) {
    with_machine([&](Machine& machine) {
      job->poll(machine);
      result = job->state;
      if (result == ncclInProgress) machine.streams.advance({});
    });
    if (result == ncclInProgress) std::this_thread::sleep_for(kPause);
  }
  return result;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* handle, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  *handle = nullptr;
  return grouped([&](Machine& machine, std::shared_ptr<Communicator>& own) {
    if (rank < 0 || rank >= ranks) misuse(ncclInvalidArgument, "no rank {} of {}", rank, ranks);
    if (ranks > kMaxRanks) unsupported("more than {} ranks", kMaxRanks);
    if (machine.devices.empty()) throw Refusal{cudaErrorNoDevice};
    machine.current_device();
    own = std::make_shared<Communicator>(Communicator{.id = id,
                                                      .rank = static_cast<std::size_t>(rank),
                                                      .ranks = static_cast<std::size_t>(ranks),
                                                      .device = host_thread().device,
                                                      .blocking = is_blocking(config),
                                                      .ring_only = asks_for_ring()});
    add_to_group({own});
    communicators()[own.get()] = own;
    *handle = reinterpret_cast<ncclComm_t>(own.get());
  });
}

ncclResult_t ncclAllReduce(const void* input, void* output, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t handle, cudaStream_t stream) {
  return grouped([&](Machine& machine, std::shared_ptr<Communicator>& own) {
    own = find(handle);
    if (own->state == ncclInProgress) {
      misuse(ncclInvalidArgument, "rank {} is used while its last call is in progress", own->rank);
    }
    if (own->state != ncclSuccess) throw Failure{own->state};
    ++own->call;
    add_to_group({own, Allreduce(machine, own, input, output, {count, type, op}, stream)});
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* state) {
  const ncclResult_t result = locked([&](Machine& machine) {
    const std::shared_ptr<Communicator> own = find(handle);
    machine.streams.advance({});
    if (own->job && machine.chance.below(2) == 0) own->job->poll(machine);
    *state = own->state;
  });
  // Or a loop that polls would starve the other threads.
  if (result == ncclSuccess && *state == ncclInProgress) std::this_thread::sleep_for(kPause);
  return result;
}

// It takes effect at once, even in a group.
ncclResult_t ncclCommAbort(ncclComm_t handle) {
  if (handle == nullptr) return ncclSuccess;
  bool hangs = false;
  const ncclResult_t result = locked([&](Machine& machine) {
    const std::shared_ptr<Communicator> own = find(handle);
    hangs = machine.settings.nccl_abort == Mishap::kHang;
    if (hangs) return;
    if (machine.settings.nccl_abort == Mishap::kFail) {
      refuse(ncclSystemError, "TREERING_SIMULATED_NCCL_ABORT made it fail");
    }
    own->aborted = true;
    if (own->job) own->job->finish(ncclInternalError);
    communicators().erase(handle);
  });
  if (hangs) std::this_thread::sleep_until(std::chrono::steady_clock::time_point::max());
  return result;
}

const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclSuccess: return "no error";
    case ncclUnhandledCudaError: return "unhandled cuda error";
    case ncclSystemError: return "unhandled system error";
    case ncclInternalError: return "internal error";
    case ncclInvalidArgument: return "invalid argument";
    case ncclInvalidUsage: return "invalid usage";
    case ncclRemoteError: return "remote error";
    case ncclInProgress: return "in progress";
  }
  return "unknown result";
}

const char* ncclGetLastError(ncclComm_t /*handle*/) {
  thread_local std::string copy;
  with_machine([](Machine&) { copy = last_error(); });
  return copy.c_str();
}
