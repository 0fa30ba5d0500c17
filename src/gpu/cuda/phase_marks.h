#pragma once

#include <vector>

#include "gpu/cuda/stream.h"
#include "learn/timeline.h"

namespace treering::gpu {

// Tells a timeline when a stream went from one phase to the next. The host queues several phases
// and then waits for all of them, so its own clock cannot tell. Without a timeline it does nothing.
class PhaseMarks {
 public:
  PhaseMarks(Timeline* timeline, const Stream& stream) : timeline_(timeline), stream_(stream) {}
  PhaseMarks(const PhaseMarks&) = delete;
  PhaseMarks& operator=(const PhaseMarks&) = delete;
  ~PhaseMarks();

  bool wanted() const { return timeline_ != nullptr; }

  // The work that is queued from now on is of this phase.
  void enter(Phase phase);

  // These two go around a wait for the stream.
  void before_wait();
  void after_wait();

 private:
  Timeline* timeline_;
  Stream stream_;
  std::vector<cudaEvent_t> events_;
  std::vector<Phase> phases_;  // one for each event that is in use
};

}  // namespace treering::gpu
