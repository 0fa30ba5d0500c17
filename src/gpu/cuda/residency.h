#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/cuda/memory.h"

namespace treering::gpu {

// Which parts of one GPU's rows are in its own memory. The others are in pinned host memory, from
// which the same kernels read them over the bus. By default, all are on the GPU.
struct Residency {
  bool has_copies = true;  // of the bins, which only make training faster
  Side entries_by_row = Side::kDevice;
  std::size_t panel_bytes = SIZE_MAX;  // the room on the GPU for dense columns
  Side entries_by_column = Side::kDevice;
  std::size_t validation_bytes = SIZE_MAX;  // the room on the GPU for validation sets' values
};

}  // namespace treering::gpu
