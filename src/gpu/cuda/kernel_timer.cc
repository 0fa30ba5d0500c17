#include "gpu/kernels/kernel_timer.h"

#include <fstream>
#include <map>
#include <mutex>
#include <utility>

#include "base/system.h"
#include "gpu/kernels/check.h"

namespace treering::gpu {
namespace {

class KernelTimes {
 public:
  KernelTimes() = default;
  KernelTimes(const KernelTimes&) = delete;
  KernelTimes& operator=(const KernelTimes&) = delete;

  ~KernelTimes() {
    if (totals_.empty() || !path_) return;
    std::ofstream file(*path_);
    const char* before = "{\n  \"";
    for (const auto& [action, total] : totals_) {
      file << std::exchange(before, ",\n  \"") << action << R"(": {"launches": )" << total.launches
           << R"(, "seconds": )" << total.seconds << '}';
    }
    file << "\n}\n";
  }

  bool wanted() const { return path_.has_value(); }

  void add(const char* action, double seconds) {
    const std::scoped_lock lock(mutex_);
    Total& total = totals_[action];
    total = {total.launches + 1, total.seconds + seconds};
  }

 private:
  struct Total {
    std::size_t launches = 0;
    double seconds = 0;
  };

  const std::optional<std::string> path_ = environment_variable("TREERING_GPU_PROFILE");
  std::mutex mutex_;
  std::map<std::string, Total> totals_;
};

KernelTimes& kernel_times() {
  static KernelTimes times;
  return times;
}

}  // namespace

KernelTimer::KernelTimer(const char* action, cudaStream_t stream)
    : action_(action), stream_(stream) {
  if (!kernel_times().wanted()) return;
  for (cudaEvent_t* event : {&begin_, &end_})
    check(cudaEventCreateWithFlags(event, cudaEventDefault), "make an event");
  check(cudaEventRecord(begin_, stream), "record an event");
}

// An error of the timed work sticks to the device, and the next call reports it.
KernelTimer::~KernelTimer() {
  if (begin_ == nullptr) return;
  float milliseconds = 0;
  if (cudaEventRecord(end_, stream_) == cudaSuccess && cudaEventSynchronize(end_) == cudaSuccess &&
      cudaEventElapsedTime(&milliseconds, begin_, end_) == cudaSuccess) {
    kernel_times().add(action_, milliseconds / 1e3);
  }
  cudaEventDestroy(begin_);
  cudaEventDestroy(end_);
}

}  // namespace treering::gpu
