#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "gpu/device_guard.h"
#include "gpu/kernels/check.h"

namespace treering::gpu {

// Use this in place of cudaSetDevice, so that a DeviceGuard can put the caller's device back.
cudaError_t set_device(int number) noexcept;

// The result has at most `shared_limit` bytes of shared memory.
GpuSize gpu_size(int device, std::size_t shared_limit);

// A stream, and the device that it belongs to.
struct Stream {
  int device = 0;
  cudaStream_t handle = nullptr;

  // Makes the device current on this thread, as every call on the stream needs.
  cudaStream_t use() const;

  // Copies to or from the host, or within the device.
  void copy(void* to, const void* from, std::size_t bytes) const;
  // Copies to this stream's GPU from the GPU `source`, which may be the same one.
  void copy_from_gpu(void* to, const void* from, int source, std::size_t bytes) const;
  void clear(void* memory, std::size_t bytes) const;
  void synchronise() const;
  bool idle() const;

  // These copy to pageable host memory, and wait. For a few values that is quicker than pinning.
  template <class T>
  void fetch_into(std::span<T> to, const T* from) const {
    copy(to.data(), from, to.size_bytes());
    synchronise();
  }
  template <class T>
  std::vector<T> fetch(const T* from, std::size_t count) const {
    std::vector<T> values(count);
    fetch_into<T>(values, from);
    return values;
  }
};

class OwnedStream : public Stream {
 public:
  explicit OwnedStream(int number);
  OwnedStream(const OwnedStream&) = delete;
  OwnedStream& operator=(const OwnedStream&) = delete;
  ~OwnedStream();
};

}  // namespace treering::gpu
