#include "gpu/cuda/gpu_group.h"

#include <algorithm>
#include <numeric>
#include <thread>

#include "base/system.h"
#include "base/text.h"
#include "base/variables.h"
#include "collective/result_damaged.h"

namespace treering::gpu {
namespace {

constexpr double kSetUpSeconds = 60;
constexpr double kSetUpPause = 5e-3;
// A level takes well under this, and a sleep would add a good share to it.
constexpr double kSpinSeconds = 2e-3;
constexpr double kPause = 50e-6;

struct Progress {
  bool done = false;
  std::string failure;

  auto fields() { return std::tie(done, failure); }
};

// NCCL's other algorithms may let a switch reduce, in an order that need not repeat.
bool algorithm_has_fixed_order() {
  const std::string algorithm = lower_case(environment_variable("NCCL_ALGO").value_or(""));
  return algorithm == "ring" || algorithm == "tree";
}

}  // namespace

GpuGroup::GpuGroup(Group& group, const std::vector<Stream>& streams, Transport agreed)
    : group_(group),
      streams_(streams),
      transport_(std::move(agreed)),
      set_up_seconds_(Variables().seconds("TREERING_NCCL_TIMEOUT").value_or(kSetUpSeconds)) {
  if (streams.empty()) fail("a GpuGroup needs a stream on each worker");
  for (const Stream& stream : streams) on_host_.emplace_back(stream);
  if (!transport_.nccl) return;
  transport_.why_not_nccl = start_nccl();
  if (transport_.why_not_nccl.empty()) return;
  transport_.nccl = false;
  nccl_.reset();
  if (transport_.forced) {
    fail(
        "TREERING_TRANSPORT is nccl, but {}\n  next: set NCCL_DEBUG=INFO to learn more, or "
        "TREERING_TRANSPORT=auto",
        transport_.why_not_nccl);
  }
}

std::string GpuGroup::start_nccl() {
  const RingOnly ring_only;
  const auto gpus_before = [&](std::size_t rank) {
    return std::reduce(transport_.gpus.data(), transport_.gpus.data() + rank);
  };
  has_fixed_order_ = group_.allreduce_value(algorithm_has_fixed_order() ? 1 : 0, min_of<int>()) > 0;
  checks_.emplace(streams_, gpus_before(group_.size()));
  nccl_ = std::make_unique<NcclRanks>(streams_, set_up_seconds_);

  NcclLibrary::UniqueId id;
  std::string failure = set_up_together(
      [&] {
        nccl_->reserve_trial();
        if (group_.rank() == 0) id = nccl_->make_id();
      },
      [] { return true; });
  if (!failure.empty()) return failure;
  group_.broadcast(std::as_writable_bytes(std::span(id.bytes)), 0);

  failure = set_up_together(
      [&] { nccl_->join(id, gpus_before(group_.rank()), gpus_before(group_.size())); },
      [&] { return nccl_->ready(); });
  if (!failure.empty()) return failure;
  return set_up_together([&] { nccl_->try_out(); },
                         [&] { return nccl_->ready() && streams_idle(); });
}

// Ranks compare notes while they wait, so that one's failure ends the wait for all.
std::string GpuGroup::set_up_together(const std::function<void()>& start,
                                      const std::function<bool()>& done) {
  const Clock::time_point began = Clock::now();
  for (bool started = false;; std::this_thread::sleep_for(Seconds(kSetUpPause))) {
    Progress ours;
    try {
      if (!std::exchange(started, true)) start();
      ours.done = done();
    } catch (const NcclError& error) {
      ours.failure =
          fmt::format("its set-up failed for {}: {}", group_.name(group_.rank()), error.what());
    }
    if (!ours.done && ours.failure.empty() && seconds_between(began) > set_up_seconds_) {
      ours.failure =
          fmt::format("its set-up hung for {:g} s (TREERING_NCCL_TIMEOUT)", set_up_seconds_);
    }
    const std::vector<Progress> all = group_.allgather_values(ours);
    for (const Progress& theirs : all) {
      if (!theirs.failure.empty()) return theirs.failure;
    }
    if (std::ranges::all_of(all, &Progress::done)) return "";
  }
}

void GpuGroup::poll_nccl(const std::function<void()>& start, const std::function<bool()>& done) {
  try {
    start();
    for (const Clock::time_point began = Clock::now(); !done();) {
      const double waited = seconds_between(began);
      if (waited < kSpinSeconds) {
        std::this_thread::yield();
        continue;
      }
      group_.check(waited);
      nccl_->ready();
      std::this_thread::sleep_for(Seconds(kPause));
    }
  } catch (const NcclError& error) {
    streams_idle();  // throws if the cause is our own GPU
    fail<GroupBroken>("NCCL failed for {}: {}", group_.name(group_.rank()), error.what());
  }
}

bool GpuGroup::streams_idle() const { return std::ranges::all_of(streams_, &Stream::idle); }

bool GpuGroup::uses_nccl_for(const Reducer& reducer) const {
  return nccl_ && NcclRanks::supports(reducer) &&
         (reducer.kind != Kind::kFloat || has_fixed_order_);
}

void GpuGroup::allreduce(std::span<void* const> buffers, std::size_t count,
                         const Reducer& reducer) {
  if (buffers.size() != streams_.size()) {
    fail("allreduce got {} buffers for {} GPUs", buffers.size(), streams_.size());
  }
  if (group_.size() == 1 && streams_.size() == 1) return;
  if (uses_nccl_for(reducer)) {
    const auto over_nccl = [&](std::span<void* const> data, std::size_t values) {
      if (wait_timer_) wait_timer_->mark();
      poll_nccl([&] { nccl_->allreduce(data, values, reducer); }, [&] { return nccl_->ready(); });
      if (wait_timer_) wait_timer_->mark();
    };
    return checks_.value().reduce(buffers, count, reducer, over_nccl);
  }
  const std::span<std::byte> result = combine_on_host(buffers, count, reducer);
  group_.allreduce(result, reducer);
  // Each stream reads its own pinned memory, since only it knows when it is done with it.
  for (std::size_t i = 0; i < streams_.size(); ++i) {
    if (i > 0) std::ranges::copy(result, on_host_[i].data());
    streams_[i].copy(buffers[i], on_host_[i].data(), result.size());
  }
}

std::span<std::byte> GpuGroup::combine_on_host(std::span<void* const> buffers, std::size_t count,
                                               const Reducer& reducer) {
  const std::size_t bytes = count * reducer.element_size;
  if (nccl_) wait();  // pinning memory would wait for an earlier call, and never give up
  for (std::size_t i = 0; i < streams_.size(); ++i) on_host_[i].fetch(buffers[i], bytes);
  wait();
  for (std::size_t i = 1; i < streams_.size(); ++i) {
    reducer.apply(on_host_[0].data(), on_host_[i].data(), bytes, reducer.element_size);
  }
  return {on_host_[0].data(), bytes};
}

void GpuGroup::wait() {
  if (!nccl_) {
    for (const Stream& stream : streams_) stream.synchronise();
    return;
  }
  auto next = streams_.begin();
  poll_nccl([] {},
            [&] {
              next = std::find_if_not(next, streams_.end(), std::mem_fn(&Stream::idle));
              return next == streams_.end();
            });
  if (wait_timer_) group_.add_wait(wait_timer_->take_seconds());
  const std::optional<int> gpu = checks_.value().damaged_gpu();
  if (!gpu) return;
  group_.check(0);  // a peer that aborted the call is the likelier cause, if the group has broken
  fail<ResultDamaged>("{} received damaged data over NCCL on cuda:{}", group_.name(group_.rank()),
                      *gpu);
}

}  // namespace treering::gpu
