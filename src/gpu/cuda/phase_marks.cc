#include "gpu/cuda/phase_marks.h"

namespace treering::gpu {

PhaseMarks::~PhaseMarks() {
  const DeviceGuard guard;
  set_device(stream_.device);
  for (cudaEvent_t event : events_) cudaEventDestroy(event);
}

void PhaseMarks::enter(Phase phase) {
  if (!wanted()) return;
  cudaStream_t stream = stream_.use();
  if (phases_.size() == events_.size()) {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDefault), "make an event");
    events_.push_back(event);
  }
  check(cudaEventRecord(events_[phases_.size()], stream), "record an event");
  phases_.push_back(phase);
}

void PhaseMarks::before_wait() {
  if (!phases_.empty()) enter(phases_.back());
}

// The last event has only just happened.
void PhaseMarks::after_wait() {
  const Clock::time_point end = Clock::now();
  for (std::size_t i = 0; i + 1 < phases_.size(); ++i) {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, events_[i], events_[phases_.size() - 1]),
          "time its work");
    timeline_->enter(phases_[i], milliseconds / 1e3 + seconds_between(end));
  }
  phases_.clear();
}

}  // namespace treering::gpu
