#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/kernels/check.h"

namespace treering::gpu {

// Values in device memory, and the checks that follow them. Both are read as unsigned integers of
// `width` bytes, which is 1, 4 or 8. Check j covers the values j, j + checks, j + 2 checks and so
// on. It is their sum, each times another power of an odd number, plus an odd multiple of the salt.
// That is linear in the values and the salt, and it changes whenever one value does. With a check
// for each value and a salt of 0, the checks are a copy of the values.
struct CheckedBuffer {
  void* data = nullptr;
  std::uint32_t width = 0;
  std::size_t values = 0;
  std::size_t first_check = 0;  // counted in values from `data`
  std::size_t checks = 0;
};

void write_checks(cudaStream_t stream, const CheckedBuffer& buffer, std::uint64_t salt);

// Sets `*damaged` to 1 if a check does not match its values. It leaves zeros in the checks' place.
void verify_checks(cudaStream_t stream, const CheckedBuffer& buffer, std::uint64_t salt,
                   std::uint32_t* damaged);

// Loads the kernels on the current device. A first launch may otherwise wait until the GPU is idle.
void load_check_kernels();

}  // namespace treering::gpu
