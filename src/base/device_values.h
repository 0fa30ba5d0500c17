#pragma once

#include <cstddef>
#include <vector>

namespace treering {

// Labels, weights or base margins in a GPU's memory. They never change, hold no negative zero, and
// are complete: any stream may read them without waiting.
class DeviceValues {
 public:
  virtual ~DeviceValues() = default;

  virtual int device() const = 0;
  virtual const float* values() const = 0;
  virtual std::size_t size() const = 0;

  // A copy, which the first call makes. Many threads may call at once.
  virtual const std::vector<float>& on_host() const = 0;
};

}  // namespace treering
