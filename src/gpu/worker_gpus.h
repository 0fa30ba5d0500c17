#pragma once

#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gpu/backend.h"

namespace treering::gpu {

// A worker's GPUs over the life of a job. Workers that have none make the same calls, since all
// ranks decide together. It must outlive the devices that it makes.
class WorkerGpus {
 public:
  // TREERING_GPUS, which launchers set, overrides the count. The driver starts on another thread,
  // and `place` waits for it. `holder` is the GPU that holds the rows, if any. The worker trains
  // there, unless the request says otherwise.
  explicit WorkerGpus(GpuRequest request, std::optional<int> holder = std::nullopt);

  // For a worker that is alone in its job, before the first `place`. If it wants one GPU, that one
  // opens as soon as the driver has started, while this thread goes on.
  void open_early();

  // Collective, early in each generation. Chooses GPUs and the transport.
  void place(Group& group);

  std::size_t count() const { return placed_[rank_].size(); }

  // Only if `count` is above 0.
  std::unique_ptr<DeviceFactory> device(ThreadPool& pool);

  // Collective. Devices can train while the result lives, which must not outlive the group.
  struct Disconnect {
    void operator()(Backend* backend) const { backend->disconnect(); }
  };
  using Connection = std::unique_ptr<Backend, Disconnect>;
  [[nodiscard]] Connection connect(Group& group);

  std::string_view transport_name() const;

  // For the user. Each is empty if there is nothing to say.
  const std::string& warning() const { return warning_; }
  std::string transport_notice() const;
  std::string streaming_notice() const { return backend_ ? backend_->streaming_notice() : ""; }
  std::string layout(const Group& group) const;

  // "cuda:0 (NVIDIA H100)", or "CPU (8 threads)"
  std::string devices(std::size_t threads) const;

 private:
  // What other threads have done before the first `place`.
  struct Start {
    Inventory inventory;
    std::unique_ptr<Backend> backend;  // null unless it was opened early
  };

  void finish_start();
  void check_own_wish(bool may_share);

  GpuWish wish_;
  std::future<Start> start_;
  Tuning tuning_;
  std::string warning_;
  bool joined_late_ = false;  // others have progress, which an error here must not cost
  std::string nccl_failure_;  // set-up that failed once is not waited for again
  std::size_t rank_ = 0;
  std::vector<std::vector<GpuInfo>> placed_;  // by rank
  Transport transport_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace treering::gpu
