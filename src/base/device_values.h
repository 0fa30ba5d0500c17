#pragma once

#include <cstddef>
#include <vector>

#include "base/fixed_point.h"
#include "base/value_summary.h"

namespace treering {

// Labels, weights or base margins in a GPU's memory. They never change, hold no negative zero, and
// are complete: any stream may read them without waiting.
class DeviceValues {
 public:
  virtual ~DeviceValues() = default;

  virtual int device() const = 0;
  virtual const float* values() const = 0;
  virtual std::size_t size() const = 0;

  // The first call copies the values to the host. Many threads may call at once.
  virtual const std::vector<float>& on_host() const = 0;

  // The GPU computes these. base/value_passes.h has them for values in either place.
  virtual ValueSummary summary() const = 0;
  virtual ExactSum sum() const = 0;
};

}  // namespace treering
