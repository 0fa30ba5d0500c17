#include "gpu/cuda/array_pass.h"

namespace treering::gpu {

ArrayPass::ArrayPass(int device) : stream_{device} {
  check(cudaGetDevice(&previous_device_), "name the current device");
  stream_.use();
}

ArrayPass::~ArrayPass() {
  scratch_.clear();
  if (previous_device_ != stream_.device) cudaSetDevice(previous_device_);
}

void* ArrayPass::take(std::size_t bytes) {
  return scratch_.emplace_back(allocate_array(stream_.device, NumberType::kUint8, {bytes})).data;
}

}  // namespace treering::gpu
