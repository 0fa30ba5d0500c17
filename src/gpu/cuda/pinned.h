#pragma once

#include <cstddef>

#include "gpu/cuda/stream.h"

namespace treering::gpu {

// Host memory that one stream copies to and from without holding the host up, and that its kernels
// can read and write over the bus.
//
// Pinning takes about 0.3 ms for each MB, and unpinning waits for the whole device. So the process
// keeps up to kCachedBytes of the blocks that it has finished with, and hands them out again.
class Pinned {
 public:
  static constexpr std::size_t kCachedBytes = std::size_t{128} << 20;

  explicit Pinned(const Stream& stream) : stream_(stream) {}
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;
  ~Pinned() { release(); }

  // Growing loses the contents, and waits for the stream.
  std::byte* reserve(std::size_t bytes);
  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }

  // Queues a copy from the device to the start.
  void fetch(const void* from, std::size_t bytes) { stream_.copy(reserve(bytes), from, bytes); }

 private:
  void release() noexcept;

  Stream stream_;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace treering::gpu
