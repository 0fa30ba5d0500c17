#include "gpu/kernels/common.cuh"
#include "gpu/kernels/conversion.h"

namespace treering::gpu {
namespace {

// A thread converts this many rows of one column, and its neighbours take the next columns. So it
// uses whole memory sectors of a column-major source, and its warp uses those of a row-major one.
constexpr std::uint32_t kRowsPerThread = 8;
constexpr std::uint32_t kSkipped = UINT32_MAX;

struct Bool {
  std::uint8_t byte;
  __device__ explicit operator float() const { return byte != 0 ? 1.0F : 0.0F; }
};

struct Bfloat16 {
  std::uint16_t bits;
  __device__ explicit operator float() const { return __uint_as_float(std::uint32_t{bits} << 16); }
};

struct Float16 {
  std::uint16_t bits;

  // In a float's places, the exponent is 112 too low. The product mends that, for subnormals too.
  __device__ explicit operator float() const {
    const std::uint32_t moved = (bits & 0x8000U) << 16 | (bits & 0x7FFFU) << 13;
    const bool finite = (bits & 0x7C00U) != 0x7C00U;
    return finite ? __uint_as_float(moved) * 0x1p112F : __uint_as_float(moved | 0x7F800000U);
  }
};

using SourceRows = std::uint32_t[kRowsPerThread];
using Values = float[kRowsPerThread];

template <class T>
__device__ void load_as(const SourceColumn& column, const SourceRows& rows, Values& values) {
  const T* const first = static_cast<const T*>(column.first);
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsPerThread; ++i) {
    values[i] = rows[i] == kSkipped ? 0 : static_cast<float>(first[rows[i] * column.stride]);
  }
}

__device__ void load(const SourceColumn& column, const SourceRows& rows, Values& values) {
  switch (column.type) {
    case NumberType::kBool: return load_as<Bool>(column, rows, values);
    case NumberType::kInt8: return load_as<std::int8_t>(column, rows, values);
    case NumberType::kUint8: return load_as<std::uint8_t>(column, rows, values);
    case NumberType::kInt16: return load_as<std::int16_t>(column, rows, values);
    case NumberType::kUint16: return load_as<std::uint16_t>(column, rows, values);
    case NumberType::kFloat16: return load_as<Float16>(column, rows, values);
    case NumberType::kBfloat16: return load_as<Bfloat16>(column, rows, values);
    case NumberType::kInt32: return load_as<std::int32_t>(column, rows, values);
    case NumberType::kUint32: return load_as<std::uint32_t>(column, rows, values);
    case NumberType::kInt64: return load_as<std::int64_t>(column, rows, values);
    case NumberType::kUint64: return load_as<std::uint64_t>(column, rows, values);
    case NumberType::kFloat64: return load_as<double>(column, rows, values);
    default: return load_as<float>(column, rows, values);
  }
}

__device__ std::uint32_t source_of(const Conversion& job, std::size_t row) {
  if (row >= job.rows) return kSkipped;
  if (job.chosen == nullptr) return static_cast<std::uint32_t>(row);
  const std::uint32_t source = job.chosen[row] - job.first_source;
  return source < job.source_rows ? source : kSkipped;
}

__global__ void convert_columns(Conversion job) {
  const std::size_t index = std::size_t{blockIdx.x} * kThreads + threadIdx.x;
  const std::size_t first_row = index / job.width * kRowsPerThread;
  const std::size_t feature = index % job.width;
  if (first_row >= job.rows) return;
  const SourceColumn column = job.columns[feature];
  SourceRows rows;
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsPerThread; ++i) rows[i] = source_of(job, first_row + i);
  Values values;
  load(column, rows, values);
  float* const out = job.out + first_row * job.row_stride + feature * job.column_stride;
#pragma unroll
  for (std::uint32_t i = 0; i < kRowsPerThread; ++i) {
    if (rows[i] == kSkipped) continue;
    float value = values[i] + 0.0F;
    if (column.nulls != nullptr && column.nulls[rows[i]] != 0) {
      value = kMissing;
    } else if (column.has_map) {
      value = column.map(value);
    } else if (value == job.missing) {
      value = kMissing;
    }
    out[i * job.row_stride] = value;
  }
}

}  // namespace

void convert(cudaStream_t stream, const Conversion& conversion) {
  const std::size_t groups = blocks_for(conversion.rows, kRowsPerThread);
  Launch{"convert an array", stream, blocks_for(groups * conversion.width)}(convert_columns,
                                                                            conversion);
}

}  // namespace treering::gpu
