#pragma once

#include <cstddef>
#include <optional>
#include <ranges>
#include <vector>

#include "gpu/cuda/memory.h"
#include "gpu/cuda/stream.h"
#include "gpu/device_guard.h"

namespace treering::gpu {

// One piece of work on DeviceArrays, on a device's default stream, and the scratch memory that it
// needs. The device is current while this lives.
class ArrayPass {
 public:
  explicit ArrayPass(int device) : stream_{device} { stream_.use(); }

  cudaStream_t stream() const { return stream_.handle; }
  void finish() const { stream_.synchronise(); }

  template <class T>
  T* zeros(std::size_t count) {
    T* const place = take<T>(count);
    if (count > 0) check(cudaMemsetAsync(place, 0, count * sizeof(T), stream()), "clear sums");
    return place;
  }

  // Returns null if there are no values.
  template <class Values, class T = std::ranges::range_value_t<Values>>
  const T* upload(const Values& values) {
    if (values.empty()) return nullptr;
    T* const place = take<T>(values.size());
    stream_.copy(place, values.data(), values.size() * sizeof(T));
    return place;
  }

  template <class T>
  std::vector<T> fetch(const T* values, std::size_t count) const {
    return stream_.fetch(values, count);
  }

 private:
  template <class T>
  T* take(std::size_t count) {
    if (!scratch_) scratch_.emplace(stream_);
    T* place = nullptr;
    scratch_->resize(place, count);
    return place;
  }

  DeviceGuard guard_;
  Stream stream_;
  std::optional<DeviceMemory> scratch_;
};

}  // namespace treering::gpu
