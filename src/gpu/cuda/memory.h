#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "gpu/cuda/stream.h"
#include "gpu/cuda/uploader.h"

namespace treering::gpu {

// Owns one stream's device memory. All needs are planned first and then met at once, so that a GPU
// that is too small is told apart at the start, with the whole figure.
class DeviceMemory {
 public:
  explicit DeviceMemory(const Stream& stream);
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory();

  // `allocate` sets `pointer`, to null for a count of 0.
  template <class T>
  void plan(T*& pointer, std::size_t count) {
    planned_.push_back(
        {count * sizeof(T), nullptr, [&pointer](void* at) { pointer = static_cast<T*>(at); }});
  }

  // And fills it. `values` must last until then.
  template <class T, class Values>
  void plan_copy(T*& pointer, const Values& values) {
    plan(pointer, std::span<const T>(values).size());
    planned_.back().source = std::data(values);
  }

  void allocate(Uploader& uploader);

  // For what no plan can bound. Keeps the first `kept` values.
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
    const void* source;
    std::function<void(void*)> set;
  };

  // `outstanding` is all that is yet to be taken, these bytes included.
  void* take(std::size_t bytes, std::size_t outstanding);
  void give_back(void* block) noexcept;

  Stream stream_;
  bool ordered_;  // some virtual GPUs have no stream-ordered allocator
  std::vector<Need> planned_;
  std::map<void*, std::size_t> blocks_;  // and their sizes
  std::size_t taken_ = 0;
};

}  // namespace treering::gpu
