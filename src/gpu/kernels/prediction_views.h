#pragma once

// What the kernels for prediction and for SHAP values have in common.

#include <cstddef>
#include <cstdint>

namespace treering::gpu {

// The margins that rows start from. With a row stride of 0, all rows start from the same.
struct BaseMargins {
  const float* data = nullptr;
  std::size_t output_stride = 1;
  std::size_t row_stride = 0;

  constexpr float at(std::size_t row, std::size_t output) const {
    return data[output * output_stride + row * row_stride];
  }
};

// What a launch is shaped to fit.
struct DeviceSize {
  std::uint32_t multiprocessors = 0;
  std::size_t shared_bytes = 0;  // for one block
};

}  // namespace treering::gpu
