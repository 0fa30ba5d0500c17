#include "gpu/cuda/memory.h"
#include "gpu/predictor.h"

namespace treering::gpu {
namespace {

// Beside the work for more results than this, an allocation by the driver costs little.
constexpr std::size_t kMostPooled = 128 << 20;

class PooledFloats {
 public:
  PooledFloats(int device, std::size_t count) : stream_{device} {
    memory_.resize(values_, count);
    stream_.synchronise();
  }
  PooledFloats(const PooledFloats&) = delete;
  PooledFloats& operator=(const PooledFloats&) = delete;

  // The library that lets go of the values may still have work queued on them.
  ~PooledFloats() {
    const DeviceGuard guard;
    if (set_device(stream_.device) == cudaSuccess) cudaDeviceSynchronize();
  }

  float* values() const { return values_; }

 private:
  Stream stream_;
  DeviceMemory memory_{stream_};
  float* values_ = nullptr;
};

}  // namespace

DeviceArray allocate_results(int device, std::size_t rows, std::size_t width) {
  if (rows * width == 0 || rows * width > kMostPooled)
    return allocate_array(device, NumberType::kFloat32, {rows, width});
  const auto floats = std::make_shared<const PooledFloats>(device, rows * width);
  DeviceArray array{.device = device, .data = floats->values(), .owner = floats};
  array.set_shape({rows, width});
  return array;
}

}  // namespace treering::gpu
