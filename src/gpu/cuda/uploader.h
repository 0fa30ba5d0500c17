#pragma once

#include <array>
#include <cstddef>

#include "base/threads.h"
#include "gpu/cuda/stream.h"

namespace treering::gpu {

// Copies ordinary memory to a device. Threads fill one half of a pinned buffer while the other half
// is on its way.
class Uploader {
 public:
  Uploader(const Stream& stream, std::size_t half_bytes, ThreadPool& pool);
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;
  ~Uploader();

  // `from` is free when it returns.
  void copy(void* to, const void* from, std::size_t bytes);

 private:
  void change_halves();

  Stream stream_;
  std::size_t half_bytes_;
  ThreadPool& pool_;
  Pinned pinned_;
  std::array<cudaEvent_t, 2> emptied_{};
  std::size_t half_ = 0;
  std::size_t used_ = 0;
};

}  // namespace treering::gpu
