#include "gpu/cuda/wait_timer.h"

namespace treering::gpu {

WaitTimer::~WaitTimer() {
  const DeviceGuard guard;
  set_device(stream_.device);
  for (cudaEvent_t event : events_) cudaEventDestroy(event);
}

void WaitTimer::mark() {
  cudaStream_t stream = stream_.use();
  if (used_ == events_.size()) {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDefault), "make an event");
    events_.push_back(event);
  }
  check(cudaEventRecord(events_[used_++], stream), "record an event");
}

double WaitTimer::take_seconds() {
  double seconds = 0;
  for (; used_ >= 2; used_ -= 2) {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, events_[used_ - 2], events_[used_ - 1]),
          "time its waits");
    seconds += milliseconds / 1e3;
  }
  return seconds;
}

}  // namespace treering::gpu
