#pragma once

// Arrays in a GPU's memory: those of other libraries, such as CuPy, and our own. cuda/ implements
// this header, and absent/ stands in where there is no nvcc.
//
// Every function has finished its work when it returns, and leaves the thread's current device as
// it was. The work runs on the device's default stream.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "base/device_values.h"
#include "base/shared_values.h"
#include "dataset/piece.h"
#include "gpu/number_type.h"

namespace treering {
struct Recoding;
}

namespace treering::gpu {

// A view, which `owner` keeps alive. The values are complete: any stream may use them at once.
struct DeviceArray {
  int device = 0;
  void* data = nullptr;
  NumberType type = NumberType::kFloat32;
  std::vector<std::size_t> shape;
  std::vector<std::int64_t> strides;  // in elements; they may be 0 or negative
  std::shared_ptr<const void> owner;
  // Null, or a byte for each row, which is not 0 where the row's values are missing.
  const std::uint8_t* nulls = nullptr;

  std::size_t size() const {
    return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
  }

  // An array of one dimension counts as one column.
  std::size_t rows() const { return shape.empty() ? 1 : shape[0]; }
  std::size_t columns() const { return shape.size() < 2 ? 1 : shape[1]; }

  // Whether the elements lie row by row, with no gaps.
  bool contiguous() const;

  // Sets a shape, and the strides that make it contiguous.
  void set_shape(std::vector<std::size_t> lengths);

  // The same values with the order of the dimensions reversed.
  DeviceArray transposed() const;
};

// A contiguous array whose elements are not yet written. Freeing it waits for the whole device, so
// another library may still have work queued on it when it lets go.
DeviceArray allocate_array(int device, NumberType type, const std::vector<std::size_t>& shape);

// The GPU whose memory this is. Refuses any other address.
int device_holding(const void* address);

// Calls `produce` with the device current, and then waits for the stream that it returns. That is a
// cudaStream_t, where 1 and 2 are CUDA's legacy and per-thread default streams.
void wait_for_producer(int device, const std::function<std::uintptr_t()>& produce);

// To or from the host, or between GPUs.
void copy_bytes(int device, void* to, const void* from, std::size_t bytes);

enum class ArrayOrder : std::uint8_t { kByRow, kByColumn };

// These two make a float32 array of two dimensions from arrays of one or two, which are on one GPU.
// Values are rounded as NumPy rounds them, and -0 becomes 0.

// The blocks stand side by side, and `recoding` applies to their columns.
DeviceArray join_columns(std::span<const DeviceArray> blocks, const Recoding& recoding,
                         ArrayOrder order);

// The parts follow each other. With `chosen`, the result has only those rows, in that order.
DeviceArray join_rows(std::span<const DeviceArray> parts, ArrayOrder order,
                      std::optional<std::span<const std::uint32_t>> chosen = std::nullopt);

// Rows for a table. The piece refers to a contiguous float32 array, and converts any other.
Piece device_piece(const DeviceArray& rows);

// A copy of an array of one or two dimensions, as float32 and column by column.
SharedValues device_values(const DeviceArray& values);

// The same with no copy, for a contiguous float32 array that nobody will change.
SharedValues adopt_values(DeviceArray values);

// A flat view of values that are on a GPU.
inline std::optional<DeviceArray> array_of(const SharedValues& values) {
  const DeviceValues* const held = values.on_device();
  if (held == nullptr) return std::nullopt;
  DeviceArray array{.device = held->device(),
                    .data = const_cast<float*>(held->values()),
                    .owner = std::make_shared<SharedValues>(values)};
  array.set_shape({held->size()});
  return array;
}

// The values of an array of one or two dimensions, each once and in ascending order. Returns
// nothing unless all are whole numbers that float32 tells apart, and they span at most `widest`
// numbers.
std::optional<std::vector<float>> distinct_whole_numbers(const DeviceArray& values,
                                                         std::size_t widest);

}  // namespace treering::gpu
