#pragma once

#include <array>
#include <cstddef>
#include <functional>

#include "base/shared_values.h"
#include "base/threads.h"
#include "gpu/cuda/pinned.h"
#include "gpu/cuda/stream.h"

namespace treering::gpu {

// Copies ordinary memory to a device. Threads fill one half of a pinned buffer while the other half
// is on its way. The halves start small and grow with the traffic, so that a small upload pins
// little. The destructor waits for the stream, if anything was uploaded.
class Uploader {
 public:
  Uploader(const Stream& stream, std::size_t half_bytes, ThreadPool& pool);
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;
  ~Uploader();

  const Stream& stream() const { return stream_; }

  // The best size for one call of `write`.
  std::size_t slab_bytes() const { return half_bytes_; }

  // `from` is host memory, and is free when it returns.
  void copy(void* to, const void* from, std::size_t bytes);

  // Values that are on a GPU are copied from there, and must last until the stream is waited for.
  void copy_values(float* to, const SharedValues& from, std::size_t first, std::size_t count);

  // For bytes that are not in memory yet. `fill` writes them straight into the pinned buffer, at an
  // address that is aligned for any type.
  void write(void* to, std::size_t bytes, const std::function<void(std::byte*)>& fill);

 private:
  struct Half {
    Pinned memory;
    cudaEvent_t emptied = nullptr;  // null until the half has been filled once
  };

  void make_room(std::size_t bytes);

  Stream stream_;
  std::size_t half_bytes_;
  ThreadPool& pool_;
  std::array<Half, 2> halves_;
  std::size_t half_ = 0;
  std::size_t used_ = 0;
};

}  // namespace treering::gpu
