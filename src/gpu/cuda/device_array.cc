#include "gpu/device_array.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/system.h"
#include "dataset/views.h"
#include "gpu/backend.h"
#include "gpu/cuda/array_pass.h"
#include "gpu/kernels/conversion.h"
#include "gpu/kernels/inspection.h"

namespace treering::gpu {
namespace {

[[noreturn]] void refuse_without_cuda() {
  refuse("an array is on a GPU, but {}\n  next: copy the array to the host", find_gpus().problem);
}

void require_one_device(std::span<const DeviceArray> arrays) {
  if (arrays.empty()) fail("there are no arrays to join");
  for (const DeviceArray& array : arrays) {
    if (array.shape.size() > 2) refuse("an array has more than two dimensions");
    if (array.device == arrays[0].device) continue;
    refuse("one array is on cuda:{}, and another on cuda:{}; move them to one GPU",
           arrays[0].device, array.device);
  }
}

void add_columns(const DeviceArray& array, std::vector<SourceColumn>& columns) {
  const auto element = static_cast<std::int64_t>(bytes_of(array.type));
  const std::int64_t step = array.shape.size() == 2 ? array.strides[1] * element : 0;
  for (std::int64_t i = 0; std::cmp_less(i, array.columns()); ++i) {
    columns.push_back({.first = static_cast<const std::byte*>(array.data) + i * step,
                       .stride = array.shape.empty() ? 0 : array.strides[0],
                       .nulls = array.nulls,
                       .type = array.type});
  }
}

// All maps share one allocation.
void add_maps(std::span<const CodeMap> maps, std::vector<SourceColumn>& columns, ArrayPass& pass) {
  std::vector<float> numbers;
  for (const CodeMap& map : maps) {
    numbers.insert(numbers.end(), map.codes.begin(), map.codes.end());
    numbers.insert(numbers.end(), map.keys.begin(), map.keys.end());
  }
  const float* next = pass.upload(numbers);
  for (const CodeMap& map : maps) {
    SourceColumn& column = columns.at(map.feature);
    column.has_map = true;
    column.map = {next, map.keys.empty() ? nullptr : next + map.codes.size(), map.lookup().count};
    next += map.codes.size() + map.keys.size();
  }
}

DeviceArray allocate_floats(int device, std::size_t rows, std::size_t width, ArrayOrder order) {
  check_row_count(rows);
  if (order == ArrayOrder::kByRow)
    return allocate_array(device, NumberType::kFloat32, {rows, width});
  return allocate_array(device, NumberType::kFloat32, {width, rows}).transposed();
}

Conversion conversion_into(const DeviceArray& out) {
  return {.width = static_cast<std::uint32_t>(out.columns()),
          .out = static_cast<float*>(out.data),
          .row_stride = static_cast<std::size_t>(out.strides[0]),
          .column_stride = static_cast<std::size_t>(out.strides[1]),
          .rows = static_cast<std::uint32_t>(out.rows())};
}

}  // namespace

DeviceArray allocate_array(int device, NumberType type, const std::vector<std::size_t>& shape) {
  DeviceArray array{.device = device, .type = type};
  array.set_shape(shape);
  const ArrayPass pass(device);
  // Some libraries take no null pointer, even for an empty array.
  const std::size_t bytes = std::max<std::size_t>(array.size() * bytes_of(type), 1);
  const cudaError_t result = cudaMalloc(&array.data, bytes);
  if (result == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    fail(
        "cuda:{} on {} has too little free memory for an array of {:.1f} MiB\n  next: free what "
        "CuPy or PyTorch has cached, or give the rows on the host",
        device, host_name(), static_cast<double>(bytes) / (1 << 20));
  }
  check(result, "allocate memory");
  array.owner = std::shared_ptr<void>(array.data, [device](void* data) {
    const DeviceGuard guard;
    set_device(device);
    cudaFree(data);
  });
  return array;
}

int device_holding(const void* address) {
  cudaPointerAttributes attributes{};
  if (cudaPointerGetAttributes(&attributes, address) != cudaSuccess) {
    if (!find_gpus().problem.empty()) refuse_without_cuda();
  } else if (attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged) {
    return attributes.device;
  }
  refuse("an array claims to be on a GPU, but no GPU has memory at its address, {}", address);
}

void wait_for_producer(int device, const std::function<std::uintptr_t()>& produce) {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0) refuse_without_cuda();
  if (device < 0 || device >= count) refuse("an array is on cuda:{}, which is not visible", device);
  const ArrayPass pass(device);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): both protocols pass streams as integers
  Stream{device, reinterpret_cast<cudaStream_t>(produce())}.synchronise();
}

void copy_bytes(int device, void* to, const void* from, std::size_t bytes) {
  const ArrayPass pass(device);
  Stream{device}.copy(to, from, bytes);
  pass.finish();
}

DeviceArray join_columns(std::span<const DeviceArray> blocks, const Recoding& recoding,
                         ArrayOrder order) {
  require_one_device(blocks);
  std::vector<SourceColumn> columns;
  for (const DeviceArray& block : blocks) {
    if (block.rows() != blocks[0].rows()) refuse("the columns differ in length");
    add_columns(block, columns);
  }
  if (!recoding.sources.empty()) {
    const std::vector<SourceColumn> given = std::exchange(columns, {});
    for (const std::uint32_t source : recoding.sources) columns.push_back(given.at(source));
  }
  ArrayPass pass(blocks[0].device);
  DeviceArray out = allocate_floats(blocks[0].device, blocks[0].rows(), columns.size(), order);
  add_maps(recoding.maps, columns, pass);
  Conversion conversion = conversion_into(out);
  conversion.columns = pass.upload(columns);
  conversion.missing = recoding.missing;
  convert(pass.stream(), conversion);
  pass.finish();
  return out;
}

DeviceArray join_rows(std::span<const DeviceArray> parts, ArrayOrder order,
                      std::optional<std::span<const std::uint32_t>> chosen) {
  require_one_device(parts);
  const std::size_t width = parts[0].columns();
  std::size_t rows = 0;
  std::vector<SourceColumn> columns;
  for (const DeviceArray& part : parts) {
    if (part.columns() != width) refuse("the rows differ in length");
    rows += part.rows();
    add_columns(part, columns);
  }
  check_row_count(rows);
  for (const std::uint32_t row : chosen.value_or(std::span<const std::uint32_t>())) {
    if (row >= rows) refuse("there is no row {} among {}", row, count_of(rows, "row"));
  }
  ArrayPass pass(parts[0].device);
  DeviceArray out = allocate_floats(parts[0].device, chosen ? chosen->size() : rows, width, order);
  Conversion conversion = conversion_into(out);
  conversion.columns = pass.upload(columns);
  if (chosen) conversion.chosen = pass.upload(*chosen);
  for (const DeviceArray& part : parts) {
    conversion.source_rows = static_cast<std::uint32_t>(part.rows());
    if (!chosen) conversion.rows = conversion.source_rows;
    convert(pass.stream(), conversion);
    if (!chosen) conversion.out += part.rows() * conversion.row_stride;
    conversion.first_source += conversion.source_rows;
    conversion.columns += width;
  }
  pass.finish();
  return out;
}

std::optional<std::vector<float>> distinct_whole_numbers(const DeviceArray& values,
                                                         std::size_t widest) {
  constexpr float kLargestExact = 0x1p24F - 1;
  if (values.size() == 0) return std::vector<float>();
  const DeviceArray floats = join_rows({&values, 1}, ArrayOrder::kByRow);
  const Cells cells{static_cast<const float*>(floats.data), floats.size()};
  ArrayPass pass(values.device);
  auto* const summaries = pass.zeros<ValueSummary>(1);
  summarise_columns(pass.stream(), cells, summaries);
  const ValueSummary summary = pass.fetch(summaries, 1)[0];
  if (summary.flags != 0 || !summary.within(-kLargestExact, kLargestExact)) return std::nullopt;
  const auto count = static_cast<std::size_t>(summary.highest() - summary.lowest()) + 1;
  if (count > widest) return std::nullopt;
  auto* const seen = pass.zeros<std::uint8_t>(count);
  mark_codes(pass.stream(), cells, summary.lowest(),
             pass.upload(std::vector<std::size_t>{0, count}), seen);
  const std::vector<std::uint8_t> flags = pass.fetch(seen, count);
  std::vector<float> found;
  for (std::size_t i = 0; i < count; ++i) {
    if (flags[i] != 0) found.push_back(summary.lowest() + static_cast<float>(i));
  }
  return found;
}

}  // namespace treering::gpu
