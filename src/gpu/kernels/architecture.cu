#include <algorithm>

#include "gpu/kernels/architecture.h"

namespace treering::gpu {

int oldest_architecture() { return std::min({__CUDA_ARCH_LIST__}) / 10; }

}  // namespace treering::gpu
