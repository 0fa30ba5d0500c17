#pragma once

#include <cstddef>

#include "gpu/kernels/check.h"

namespace treering::gpu {

// A stream, and the device that it belongs to.
struct Stream {
  int device = 0;
  cudaStream_t handle = nullptr;

  // Makes the device current on this thread, as every call on the stream needs.
  cudaStream_t use() const;

  // In either direction, or within the device.
  void copy(void* to, const void* from, std::size_t bytes) const;
  void synchronise() const;
  bool idle() const;
};

class OwnedStream : public Stream {
 public:
  explicit OwnedStream(int number);
  OwnedStream(const OwnedStream&) = delete;
  OwnedStream& operator=(const OwnedStream&) = delete;
  ~OwnedStream();
};

// Host memory that one stream copies to and from without holding the host up.
class Pinned {
 public:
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
