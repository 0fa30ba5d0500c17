#include "gpu/cuda/nccl_ranks.h"

#include <unistd.h>

#include <future>
#include <thread>

#include "base/log.h"
#include "base/system.h"

namespace treering::gpu {
namespace {

using Result = NcclLibrary::Result;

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
  std::promise<void> done;
  const std::jthread watchdog([seconds = abort_seconds_, finished = done.get_future()] {
    if (finished.wait_for(Seconds(seconds)) == std::future_status::ready) return;
    log_error(
        fmt::format("NCCL did not abort in {:g} s, so this worker exits to be restarted", seconds));
    ::_exit(kExitFailed);
  });
  nccl_.group_start();
  for (NcclLibrary::Communicator* communicator : communicators_) {
    if (communicator != nullptr) nccl_.abort(communicator);
  }
  nccl_.group_end();
  for (const Stream& stream : streams_) {
    cudaSetDevice(stream.device);
    cudaStreamSynchronize(stream.handle);
  }
  done.set_value();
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
  for_each_in_group([&](std::size_t i, cudaStream_t stream) {
    return nccl_.allreduce(buffers[i], buffers[i], count, type_of(reducer).value(),
                           op_of(reducer).value(), communicators_[i], stream);
  });
}

bool NcclRanks::ready() const {
  bool all = true;
  for (NcclLibrary::Communicator* communicator : communicators_) {
    Result state = Result::kSuccess;
    check_result(nccl_.get_async_error(communicator, &state));
    check_result(state);
    all = all && state == Result::kSuccess;
  }
  return all;
}

}  // namespace treering::gpu
