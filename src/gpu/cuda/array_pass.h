#pragma once

#include <cstddef>
#include <ranges>
#include <vector>

#include "gpu/cuda/stream.h"
#include "gpu/device_array.h"

namespace treering::gpu {

// One piece of work on DeviceArrays, on a device's default stream, and the scratch memory that it
// needs. The device is current while this lives.
class ArrayPass {
 public:
  explicit ArrayPass(int device);
  ArrayPass(const ArrayPass&) = delete;
  ArrayPass& operator=(const ArrayPass&) = delete;
  ~ArrayPass();

  cudaStream_t stream() const { return stream_.handle; }
  void finish() const { stream_.synchronise(); }

  template <class T>
  T* zeros(std::size_t count) {
    void* const place = take(count * sizeof(T));
    check(cudaMemsetAsync(place, 0, count * sizeof(T), stream()), "clear sums");
    return static_cast<T*>(place);
  }

  // Returns null if there are no values.
  template <class Values, class T = std::ranges::range_value_t<Values>>
  const T* upload(const Values& values) {
    if (values.empty()) return nullptr;
    void* const place = take(values.size() * sizeof(T));
    stream_.copy(place, values.data(), values.size() * sizeof(T));
    return static_cast<const T*>(place);
  }

  template <class T>
  std::vector<T> fetch(const T* values, std::size_t count) const {
    std::vector<T> fetched(count);
    stream_.copy(fetched.data(), values, count * sizeof(T));
    finish();
    return fetched;
  }

 private:
  void* take(std::size_t bytes);

  int previous_device_ = 0;
  Stream stream_;
  std::vector<DeviceArray> scratch_;
};

}  // namespace treering::gpu
