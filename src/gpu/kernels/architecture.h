#pragma once

namespace treering::gpu {

// The lowest compute capability that the kernels were built for: 90 for 9.0.
int oldest_architecture();

}  // namespace treering::gpu
