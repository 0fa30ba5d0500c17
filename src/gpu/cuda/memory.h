#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "gpu/cuda/pinned.h"
#include "gpu/cuda/stream.h"
#include "gpu/cuda/uploader.h"

namespace treering::gpu {

// The bytes that this process could still allocate on a GPU, or `limit` if that is less.
std::size_t available_memory(const Stream& stream, std::size_t limit = SIZE_MAX);

// As in "1.25 GiB".
std::string show_bytes(std::size_t bytes);

// Throws the error for a GPU that lacks `needed` bytes, of which the caller holds `taken` already.
[[noreturn]] void refuse_device_memory(const Stream& stream, std::size_t needed,
                                       std::size_t taken = 0);

// Where an array lies. With unified addressing, which every 64-bit Linux has, kernels reach pinned
// host memory by the host's own pointers. They must not use atomics there.
enum class Side : std::uint8_t { kDevice, kHost };

// Owns one stream's device memory. All needs are planned first and then met at once, so that a GPU
// that is too small is told apart at the start, with the whole figure.
//
// The memory comes from a pool of this library's own. The pool keeps up to a 32nd of the GPU for
// the next training or prediction, and gives the rest back to the driver when a stream is waited
// for.
class DeviceMemory {
 public:
  explicit DeviceMemory(const Stream& stream);
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory();

  const Stream& stream() const { return stream_; }
  std::size_t bytes() const { return taken_; }

  std::size_t planned_bytes(Side side) const;

  // `allocate` sets `pointer`, to null for a count of 0. An array on the host cannot be resized.
  template <class T>
  void plan(T*& pointer, std::size_t count, Side side = Side::kDevice) {
    planned_.push_back({count * sizeof(T), side, nullptr,
                        [&pointer](void* at) { pointer = static_cast<T*>(at); }});
  }

  // As `plan`, and `allocate` also uploads `values`, which must last until then.
  template <class T, class Values>
  void plan_copy(T*& pointer, const Values& values) {
    plan(pointer, std::span<const T>(values).size());
    planned_.back().source = std::data(values);
  }

  // Throws std::bad_alloc if host memory cannot be pinned.
  void allocate(Uploader& uploader);

  // Allocates at once, for sizes that are not known in advance. Keeps the first `kept` values.
  template <class T>
  void resize(T*& pointer, std::size_t count, std::size_t kept = 0) {
    T* const old = pointer;
    pointer = static_cast<T*>(take(count * sizeof(T), count * sizeof(T)));
    stream_.copy(pointer, old, kept * sizeof(T));
    give_back(old);
  }

 private:
  struct Need {
    std::size_t bytes;
    Side side;
    const void* source;
    std::function<void(void*)> set;
    void* place = nullptr;
  };

  // `outstanding` is all that is yet to be taken, these bytes included.
  void* take(std::size_t bytes, std::size_t outstanding);
  void give_back(void* block) noexcept;

  Stream stream_;
  cudaMemPool_t pool_;  // null on some virtual GPUs, which have no stream-ordered allocator
  std::vector<Need> planned_;
  std::map<void*, std::size_t> blocks_;  // and their sizes
  std::size_t taken_ = 0;
  std::deque<Pinned> on_host_;
};

// An array in device memory that is used again and again, and grows to the largest need.
template <class T>
class Scratch {
 public:
  explicit Scratch(DeviceMemory& memory) : memory_(&memory) {}

  // Growing loses the contents.
  T* reserve(std::size_t count) {
    if (count <= size_) return data_;
    size_ = 0;
    memory_->resize(data_, 0);
    memory_->resize(data_, count);
    size_ = count;
    return data_;
  }

  // Copies a few values from ordinary host memory, which is free when it returns.
  T* assign(std::span<const T> values) {
    memory_->stream().copy(reserve(values.size()), values.data(), values.size_bytes());
    return data_;
  }

  T* data() const { return data_; }

 private:
  DeviceMemory* memory_;
  T* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace treering::gpu
