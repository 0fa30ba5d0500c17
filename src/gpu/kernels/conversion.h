#pragma once

// From arrays of any type and strides to float32.

#include <cstddef>
#include <cstdint>

#include "dataset/code_lookup.h"
#include "gpu/kernels/check.h"
#include "gpu/number_type.h"

namespace treering::gpu {

struct SourceColumn {
  const void* first = nullptr;
  std::int64_t stride = 1;              // in elements
  const std::uint8_t* nulls = nullptr;  // as in DeviceArray
  CodeLookup map;
  bool has_map = false;
  NumberType type = NumberType::kFloat32;
};

struct Conversion {
  const SourceColumn* columns = nullptr;
  std::uint32_t width = 0;
  float missing = kMissing;  // one more value that is missing, in columns with no map

  float* out = nullptr;
  std::size_t row_stride = 0;
  std::size_t column_stride = 0;
  std::uint32_t rows = 0;

  // If set, the source of each row of the result. The columns then hold `source_rows` rows from
  // `first_source` on, and rows with another source are left as they are.
  const std::uint32_t* chosen = nullptr;
  std::uint32_t first_source = 0;
  std::uint32_t source_rows = 0;
};

void convert(cudaStream_t stream, const Conversion& conversion);

}  // namespace treering::gpu
