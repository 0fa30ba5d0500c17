#include "gpu/backend.h"

#include <deque>
#include <future>

#include "gpu/cuda/gpu_device.h"

namespace treering::gpu {
namespace {

class CudaBackend final : public Backend {
 public:
  // Opening a GPU takes a good part of a second, which passes while the host reads and sorts rows.
  CudaBackend(const std::vector<int>& numbers, const Tuning& tuning)
      : tuning_(tuning), streams_(std::async(std::launch::async, [this, numbers] {
          std::vector<Stream> opened;
          opened.reserve(numbers.size());
          for (const int number : numbers) opened.push_back(owned_.emplace_back(number));
          return opened;
        })) {}

  DeviceFactory device(ThreadPool& pool) override {
    return [this, &pool](const DeviceSetup& setup) {
      return make_gpu_device(setup, streams_.get(), links_, pool, tuning_);
    };
  }

  Transport connect(Group& group, const Transport& agreed) override {
    return links_.emplace(group, streams_.get(), agreed).transport();
  }

  void disconnect() override { links_.reset(); }

 private:
  Tuning tuning_;
  std::deque<OwnedStream> owned_;
  std::shared_future<std::vector<Stream>> streams_;
  std::optional<GpuGroup> links_;
};

}  // namespace

std::unique_ptr<Backend> open_gpus(const std::vector<int>& numbers, const Tuning& tuning) {
  return std::make_unique<CudaBackend>(numbers, tuning);
}

}  // namespace treering::gpu
