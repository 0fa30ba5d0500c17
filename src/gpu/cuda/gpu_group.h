#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "collective/group.h"
#include "gpu/cuda/nccl_checks.h"
#include "gpu/cuda/nccl_ranks.h"
#include "gpu/cuda/pinned.h"
#include "gpu/cuda/stream.h"
#include "gpu/cuda/wait_timer.h"
#include "gpu/transport.h"

namespace treering::gpu {

// Allreduce over all GPUs of one generation of workers: by NCCL if every rank can, and else through
// the host and the TCP ring. Make one in each call of a Session's `work`. The public GpuGroup adds
// recovery to it: see gpu/job_allreduce.h.
//
// A lost peer throws GroupBroken, and so does damage on NCCL's links. Only some ranks may see it,
// and peers that give up on a call can leave garbage in the buffers of those that saw it complete.
// So `wait` and then pass a `Group::barrier` before keeping a result for good, and before
// destroying this. Every function changes the thread's current device.
class GpuGroup {
 public:
  // Collective. It takes a stream for each of this worker's GPUs.
  GpuGroup(Group& group, const std::vector<Stream>& streams, Transport agreed);

  const Transport& transport() const { return transport_; }

  // From now on, `wait` adds the first GPU's time in NCCL to the group's time spent waiting.
  void count_waits() { wait_timer_.emplace(streams_[0]); }

  // The same on all ranks. What NCCL lacks, such as bitwise and custom reducers, goes by the host.
  bool uses_nccl_for(const Reducer& reducer) const;

  // Collective. Combines `count` values in place, in the order of the streams' work. There is a
  // buffer of `bytes_with_checks` for each GPU. Zeros that follow the values are zeros afterwards.
  void allreduce(std::span<void* const> buffers, std::size_t count, const Reducer& reducer);

  // Until the streams are idle. CUDA's own waits would last for ever behind a dead peer. It throws
  // ResultDamaged if one of this worker's GPUs has received damaged values.
  void wait();

  // Waits, and combines only this worker's buffers. The result is in pinned memory that the first
  // stream may copy from, until the next call.
  std::span<std::byte> combine_on_host(std::span<void* const> buffers, std::size_t count,
                                       const Reducer& reducer);

 private:
  // Returns why it failed, which is the same on all ranks, or nothing.
  std::string start_nccl();
  std::string set_up_together(const std::function<void()>& start,
                              const std::function<bool()>& done);
  void poll_nccl(const std::function<void()>& start, const std::function<bool()>& done);
  bool streams_idle() const;

  Group& group_;
  std::vector<Stream> streams_;
  Transport transport_;
  double set_up_seconds_;
  std::deque<Pinned> on_host_;
  bool has_fixed_order_ = false;  // whether NCCL combines the ranks alike in calls of one size
  std::optional<WaitTimer> wait_timer_;
  std::optional<NcclChecks> checks_;
  std::unique_ptr<NcclRanks> nccl_;  // last, so that its abort frees the streams for the others
};

}  // namespace treering::gpu
