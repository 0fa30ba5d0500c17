#include "gpu/backend.h"

#include <future>

#include "gpu/cuda/gpu_factory.h"

namespace treering::gpu {
namespace {

class CudaBackend final : public Backend {
 public:
  // Opening a GPU takes a good part of a second. The GPUs open side by side, while the host reads
  // its rows and fits the base score.
  CudaBackend(const std::vector<int>& numbers, const Tuning& tuning) : tuning_(tuning) {
    for (const int number : numbers) {
      opening_.push_back(
          std::async([number] { return std::make_unique<const OwnedStream>(number); }).share());
    }
  }

  std::unique_ptr<DeviceFactory> device(ThreadPool& pool) override {
    return gpu_factory([this] { return streams(); }, links_, pool, tuning_);
  }

  Transport connect(Group& group, const Transport& agreed) override {
    return links_.emplace(group, streams(), agreed).transport();
  }

  void disconnect() override { links_.reset(); }

 private:
  // Waits until all are open.
  std::vector<Stream> streams() const {
    std::vector<Stream> opened;
    opened.reserve(opening_.size());
    for (const auto& stream : opening_) opened.push_back(*stream.get());
    return opened;
  }

  Tuning tuning_;
  std::vector<std::shared_future<std::unique_ptr<const OwnedStream>>> opening_;
  std::optional<GpuGroup> links_;
};

}  // namespace

std::unique_ptr<Backend> open_gpus(const std::vector<int>& numbers, const Tuning& tuning) {
  return std::make_unique<CudaBackend>(numbers, tuning);
}

}  // namespace treering::gpu
