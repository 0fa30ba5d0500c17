#include "gpu/cuda/nccl_ranks.h"

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <thread>

#include "base/log.h"
#include "base/system.h"

namespace treering::gpu {
namespace {

using Result = NcclLibrary::Result;

constexpr double kUsualAbortSeconds = 10;
// NCCL spreads a call over more of its channels, which may use different network cards, the larger
// the call is. This is 32 KiB for each of the 64 that it can have.
constexpr std::size_t kTrialBytes = std::size_t{2} << 20;

std::optional<NcclLibrary::Type> type_of(const Reducer& reducer) {
  using enum NcclLibrary::Type;
  if (reducer.kind == Kind::kOpaque) return std::nullopt;
  const bool is_float = reducer.kind == Kind::kFloat;
  const bool is_signed = reducer.kind == Kind::kSigned;
  switch (reducer.element_size) {
    case 1: return is_signed ? kInt8 : kUint8;
    case 4:
      if (is_float) return kFloat32;
      return is_signed ? kInt32 : kUint32;
    case 8:
      if (is_float) return kFloat64;
      return is_signed ? kInt64 : kUint64;
    default: return std::nullopt;
  }
}

std::optional<NcclLibrary::Op> op_of(const Reducer& reducer) {
  switch (reducer.op) {
    case Op::kSum: return NcclLibrary::Op::kSum;
    case Op::kMin: return NcclLibrary::Op::kMin;
    case Op::kMax: return NcclLibrary::Op::kMax;
    default: return std::nullopt;
  }
}

}  // namespace

NcclRanks::NcclRanks(std::vector<Stream> streams, double abort_seconds)
    : streams_(std::move(streams)),
      abort_seconds_(abort_seconds),
      communicators_(streams_.size()) {}

NcclRanks::~NcclRanks() {
  const DeviceGuard guard;
  std::promise<void> done;
  const auto watch = [seconds = abort_seconds_, finished = done.get_future().share()] {
    if (finished.wait_for(Seconds(seconds)) == std::future_status::ready) return;
    log_error(
        fmt::format("NCCL did not abort in {:g} s, so this worker exits\n  next: if it happens "
                    "again, set TREERING_TRANSPORT=tcp",
                    seconds));
    ::_exit(kExitFailed);
  };
  const std::future<void> watchdog = std::async(watch);  // it never runs if no thread can start
  // An abort that hangs is left behind, unless NCCL could still write to the caller's buffers.
  const std::future<void> aborted = start_abort();
  if (call_pending_) aborted.wait();
  aborted.wait_for(Seconds(std::min(kUsualAbortSeconds, abort_seconds_ / 2)));
  for (const Stream& stream : streams_) {
    set_device(stream.device);
    cudaStreamSynchronize(stream.handle);
  }
  done.set_value();
  watchdog.wait();
}

std::future<void> NcclRanks::start_abort() const {
  const auto task = std::make_shared<std::packaged_task<void()>>(
      [&nccl = nccl_, streams = streams_, communicators = communicators_, trial = trial_] {
        set_device(streams[0].device);  // or NCCL would open the first GPU on its way out
        nccl.group_start();
        for (NcclLibrary::Communicator* communicator : communicators) {
          if (communicator != nullptr) nccl.abort(communicator);
        }
        nccl.group_end();
        for (std::size_t i = 0; i < trial.size(); ++i) {
          set_device(streams[i].device);
          cudaFree(trial[i]);
        }
      });
  std::future<void> aborted = task->get_future();
  try {
    std::thread([task] { (*task)(); }).detach();
  } catch (const std::system_error&) {
    (*task)();  // no thread can start, and a destructor must not throw
  }
  return aborted;
}

bool NcclRanks::supports(const Reducer& reducer) { return type_of(reducer) && op_of(reducer); }

void NcclRanks::check_result(Result result) const {
  if (result != Result::kSuccess && result != Result::kInProgress) {
    throw NcclError(nccl_.describe(result));
  }
}

// One thread drives all of the GPUs, so their calls must start together.
template <class Call>
void NcclRanks::for_each_in_group(Call call) {
  check_result(nccl_.group_start());
  try {
    for (std::size_t i = 0; i < streams_.size(); ++i) check_result(call(i, streams_[i].use()));
  } catch (...) {
    nccl_.group_end();
    throw;
  }
  check_result(nccl_.group_end());
}

void NcclRanks::reserve_trial() {
  for (const Stream& stream : streams_) {
    stream.use();
    const cudaError_t result = cudaMalloc(&trial_.emplace_back(), kTrialBytes);
    if (result == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      fail<NcclError>("cuda:{} has too little memory left", stream.device);
    }
    check(result, "set NCCL up");
    check(cudaMemsetAsync(trial_.back(), 0, kTrialBytes, stream.handle), "set NCCL up");
  }
}

NcclLibrary::UniqueId NcclRanks::make_id() const {
  NcclLibrary::UniqueId id;
  check_result(nccl_.get_unique_id(&id));
  return id;
}

void NcclRanks::join(const NcclLibrary::UniqueId& id, std::size_t first_rank, std::size_t ranks) {
  for_each_in_group([&](std::size_t i, cudaStream_t /*stream*/) {
    NcclLibrary::Config config;
    return nccl_.init_rank(&communicators_[i], static_cast<int>(ranks), id,
                           static_cast<int>(first_rank + i), &config);
  });
}

void NcclRanks::allreduce(std::span<void* const> buffers, std::size_t count,
                          const Reducer& reducer) {
  call_pending_ = true;
  for_each_in_group([&](std::size_t i, cudaStream_t stream) {
    return nccl_.allreduce(buffers[i], buffers[i], count, type_of(reducer).value(),
                           op_of(reducer).value(), communicators_[i], stream);
  });
}

void NcclRanks::try_out() {
  allreduce(trial_, kTrialBytes / sizeof(std::int64_t), sum_of<std::int64_t>());
  call_pending_ = false;
}

bool NcclRanks::ready() {
  bool all = true;
  for (NcclLibrary::Communicator* communicator : communicators_) {
    Result state = Result::kSuccess;
    check_result(nccl_.get_async_error(communicator, &state));
    check_result(state);
    all = all && state == Result::kSuccess;
  }
  if (all) call_pending_ = false;
  return all;
}

}  // namespace treering::gpu
