// Lets the real NCCL run several ranks of one process on one GPU, which it refuses unless they seem
// to be on different hosts. Each loaded copy of it reads NCCL_HOSTID once, so rank N gets copy N.
// Ranks then talk through NCCL's sockets.
//
// TREERING_NCCL_LIBRARY names this library, and NCCL_COPIES a folder with 0.so, 1.so and so on.

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "gpu/cuda/nccl_library.h"

namespace {

using Nccl = treering::gpu::NcclLibrary;
using Result = Nccl::Result;

// A call of the function of the same name in one copy.
template <class... Parameters>
Result call(void* copy, const char* name, Parameters... arguments) {
  return reinterpret_cast<Result (*)(Parameters...)>(::dlsym(copy, name))(arguments...);
}

[[noreturn]] void give_up(const std::string& why) {
  std::fprintf(stderr, "cannot share the GPU between NCCL's ranks: %s\n", why.c_str());
  std::abort();
}

void* load_copy(int rank) {
  const char* const folder = std::getenv("NCCL_COPIES");
  if (folder == nullptr) give_up("NCCL_COPIES is not set");
  const std::string path = std::string(folder) + "/" + std::to_string(rank) + ".so";
  void* const copy = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  if (copy == nullptr) give_up(::dlerror());
  // A communicator of one rank makes it read the variable now.
  ::setenv("NCCL_HOSTID", ("host-of-rank-" + std::to_string(rank)).c_str(), 1);
  Nccl::UniqueId id;
  Nccl::Communicator* alone = nullptr;
  if (call(copy, "ncclGetUniqueId", &id) != Result::kSuccess ||
      call(copy, "ncclCommInitRank", &alone, 1, id, 0) != Result::kSuccess ||
      call(copy, "ncclCommDestroy", alone) != Result::kSuccess) {
    give_up(path + " does not start");
  }
  return copy;
}

class Copies {
 public:
  void* of_rank(int rank) {
    const std::scoped_lock lock(mutex_);
    if (!by_rank_.contains(rank)) by_rank_[rank] = load_copy(rank);
    return by_rank_[rank];
  }

  // Any copy will do for null.
  void* of(Nccl::Communicator* communicator) {
    const std::scoped_lock lock(mutex_);
    return communicator == nullptr ? by_rank_.begin()->second : by_communicator_.at(communicator);
  }

  void note(Nccl::Communicator* communicator, void* copy) {
    const std::scoped_lock lock(mutex_);
    by_communicator_[communicator] = copy;
  }

 private:
  std::mutex mutex_;
  std::map<int, void*> by_rank_;
  std::map<Nccl::Communicator*, void*> by_communicator_;
};

Copies& copies() {
  static Copies all;
  return all;
}

// What the calling thread has done since ncclGroupStart.
struct OpenGroup {
  std::set<void*> copies;
  std::vector<std::jthread> aborts;
};

OpenGroup& open_group() {
  thread_local OpenGroup group;
  return group;
}

void* in_group(void* copy) {
  if (open_group().copies.insert(copy).second) call(copy, "ncclGroupStart");
  return copy;
}

template <class Parameter>
const char* text_from(const char* name, Parameter argument) {
  return reinterpret_cast<const char* (*)(Parameter)>(::dlsym(copies().of(nullptr), name))(
      argument);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these are NCCL's names.
extern "C" {

// Loading a copy here would set it up before a GPU is chosen.
Result ncclGetVersion(int* version) {
  *version = Nccl::kOldestVersion;
  return Result::kSuccess;
}

Result ncclGetUniqueId(Nccl::UniqueId* id) { return call(copies().of_rank(0), __func__, id); }

Result ncclGroupStart() { return Result::kSuccess; }

Result ncclGroupEnd() {
  Result worst = Result::kSuccess;
  for (void* copy : std::exchange(open_group(), {}).copies) {
    const Result result = call(copy, __func__);
    if (worst == Result::kSuccess || worst == Result::kInProgress) worst = result;
  }
  return worst;
}

Result ncclCommInitRankConfig(Nccl::Communicator** made, int ranks, Nccl::UniqueId id, int rank,
                              Nccl::Config* config) {
  void* const copy = in_group(copies().of_rank(rank));
  const Result result = call(copy, __func__, made, ranks, id, rank, config);
  copies().note(*made, copy);
  return result;
}

Result ncclAllReduce(const void* in, void* out, std::size_t count, Nccl::Type type, Nccl::Op op,
                     Nccl::Communicator* communicator, cudaStream_t stream) {
  return call(in_group(copies().of(communicator)), __func__, in, out, count, type, op, communicator,
              stream);
}

Result ncclCommGetAsyncError(Nccl::Communicator* communicator, Result* state) {
  return call(copies().of(communicator), __func__, communicator, state);
}

// An abort waits for the whole GPU, and so for the other ranks' aborts.
Result ncclCommAbort(Nccl::Communicator* communicator) {
  open_group().aborts.emplace_back([copy = copies().of(communicator), communicator] {
    call(copy, "ncclCommAbort", communicator);
  });
  return Result::kSuccess;
}

const char* ncclGetErrorString(Result result) { return text_from(__func__, result); }

const char* ncclGetLastError(Nccl::Communicator* none) { return text_from(__func__, none); }
}
// NOLINTEND(readability-identifier-naming)
