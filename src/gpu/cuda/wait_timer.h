#pragma once

#include <vector>

#include "gpu/cuda/stream.h"

namespace treering::gpu {

// Measures how long a stream spends in collectives. A GPU waits for its peers inside NCCL's
// kernels, where the host's clock cannot tell that from work.
class WaitTimer {
 public:
  explicit WaitTimer(const Stream& stream) : stream_(stream) {}
  WaitTimer(const WaitTimer&) = delete;
  WaitTimer& operator=(const WaitTimer&) = delete;
  ~WaitTimer();

  // Call this before and after queueing each collective.
  void mark();

  // Once the stream is idle, returns the seconds in all collectives since the last call.
  double take_seconds();

 private:
  Stream stream_;
  std::vector<cudaEvent_t> events_;
  std::size_t used_ = 0;
};

}  // namespace treering::gpu
