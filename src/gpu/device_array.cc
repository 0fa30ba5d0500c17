#include "gpu/device_array.h"

#include <algorithm>
#include <utility>

namespace treering::gpu {

bool DeviceArray::contiguous() const {
  if (size() == 0) return true;
  std::size_t step = 1;
  for (std::size_t i = shape.size(); i-- > 0; step *= shape[i]) {
    if (shape[i] > 1 && std::cmp_not_equal(strides[i], step)) return false;
  }
  return true;
}

void DeviceArray::set_shape(std::vector<std::size_t> lengths) {
  shape = std::move(lengths);
  strides.resize(shape.size());
  std::size_t step = 1;
  for (std::size_t i = shape.size(); i-- > 0; step *= std::max<std::size_t>(shape[i], 1)) {
    strides[i] = static_cast<std::int64_t>(step);
  }
}

DeviceArray DeviceArray::transposed() const {
  DeviceArray other = *this;
  std::ranges::reverse(other.shape);
  std::ranges::reverse(other.strides);
  return other;
}

}  // namespace treering::gpu
