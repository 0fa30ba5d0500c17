// GpuArray: how arrays on a GPU come from other libraries, and go back to them.

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <utility>

#include "bindings.h"
#include "dataset/views.h"
#include "gpu/class_arrays.h"
#include "gpu/device_array.h"

namespace treering::python {
namespace {

using gpu::DeviceArray;
using gpu::NumberType;
using Code = nb::dlpack::dtype_code;
using Shape = std::vector<std::size_t>;

constexpr std::uintptr_t kLegacyStream = 1;
constexpr double kMostElements = 0x1p45;

struct TypeNames {
  std::string_view name;  // NumPy's
  char kind;              // in the array interface
  Code code;              // in DLPack
};

// In the order of NumberType.
constexpr std::array<TypeNames, 13> kTypes = {{{"bool", 'b', Code::Bool},
                                               {"int8", 'i', Code::Int},
                                               {"uint8", 'u', Code::UInt},
                                               {"int16", 'i', Code::Int},
                                               {"uint16", 'u', Code::UInt},
                                               {"float16", 'f', Code::Float},
                                               {"bfloat16", 'V', Code::Bfloat},
                                               {"int32", 'i', Code::Int},
                                               {"uint32", 'u', Code::UInt},
                                               {"float32", 'f', Code::Float},
                                               {"int64", 'i', Code::Int},
                                               {"uint64", 'u', Code::UInt},
                                               {"float64", 'f', Code::Float}}};

const TypeNames& names_of(NumberType type) { return kTypes.at(static_cast<std::size_t>(type)); }

nb::dlpack::dtype dlpack_type(NumberType type) {
  return {static_cast<std::uint8_t>(names_of(type).code),
          static_cast<std::uint8_t>(8 * gpu::bytes_of(type)), 1};
}

template <class Matches>
NumberType find_type(Matches matches) {
  for (std::size_t i = 0; i < kTypes.size(); ++i) {
    if (matches(static_cast<NumberType>(i))) return static_cast<NumberType>(i);
  }
  refuse("its type is not bool, an integer, or a float of 16 to 64 bits; convert it to float32");
}

NumberType type_named(std::string_view name) {
  return find_type([&](NumberType type) { return names_of(type).name == name; });
}

void check_size(const Shape& shape) {
  double elements = 1;
  for (const std::size_t length : shape) elements *= static_cast<double>(length);
  if (elements > kMostElements) refuse("it has more elements than any GPU can hold");
}

// A misaligned load would end all use of the GPU in this process.
void check_layout(const DeviceArray& array) {
  check_size(array.shape);
  if (reinterpret_cast<std::uintptr_t>(array.data) % gpu::bytes_of(array.type) == 0) return;
  refuse("its elements are not aligned; make a contiguous copy of it");
}

// `export_to(stream)` is the producer's __dlpack__, which makes that stream wait for its own.
DeviceArray from_dlpack(int device, const nb::object& export_to) {
  nb::ndarray<nb::ro> tensor;
  {
    const WithoutGil released;
    gpu::wait_for_producer(device, [&] {
      const nb::gil_scoped_acquire gil;
      if (!nb::try_cast(export_to(kLegacyStream), tensor, false))
        refuse("its __dlpack__ returned no tensor");
      return kLegacyStream;
    });
  }
  DeviceArray array{
      .device = device,
      .data = const_cast<void*>(tensor.data()),
      .type = find_type([&](NumberType type) { return dlpack_type(type) == tensor.dtype(); }),
      .owner = std::make_shared<nb::ndarray<nb::ro>>(tensor)};
  for (std::size_t i = 0; i < tensor.ndim(); ++i) {
    array.shape.push_back(tensor.shape(i));
    array.strides.push_back(tensor.stride(i));
  }
  check_layout(array);
  return array;
}

// The fields of __cuda_array_interface__, where strides are in bytes.
DeviceArray from_interface(nb::object owner, std::uintptr_t address, std::string_view dtype,
                           Shape shape, const std::optional<std::vector<std::int64_t>>& strides,
                           std::optional<std::uintptr_t> stream) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the interface gives an integer
  DeviceArray array{.data = reinterpret_cast<void*>(address),
                    .type = type_named(dtype),
                    .owner = keep_alive(std::move(owner))};
  array.set_shape(std::move(shape));
  check_layout(array);
  if (strides && strides->size() != array.shape.size()) refuse("its strides do not fit its shape");
  const auto element = static_cast<std::int64_t>(gpu::bytes_of(array.type));
  for (std::size_t i = 0; strides && i < strides->size(); ++i) {
    if ((*strides)[i] % element != 0)
      refuse("its strides are not whole elements; make a contiguous copy of it");
    array.strides[i] = (*strides)[i] / element;
  }
  if (array.size() == 0) return array;
  const WithoutGil released;
  array.device = gpu::device_holding(array.data);
  // Libraries that name no stream, as cuDF, work on the default one.
  gpu::wait_for_producer(array.device, [&] { return stream.value_or(kLegacyStream); });
  return array;
}

DeviceArray with_nulls(DeviceArray array, const DeviceArray& nulls) {
  const bool fits = nulls.shape == Shape{array.rows()} && gpu::bytes_of(nulls.type) == 1 &&
                    nulls.contiguous() && nulls.device == array.device;
  if (!fits) refuse("a null mask must have one byte for each row, on the same GPU");
  array.nulls = static_cast<const std::uint8_t*>(nulls.data);
  array.owner = std::make_shared<std::array<std::shared_ptr<const void>, 2>>(
      std::array{array.owner, nulls.owner});
  return array;
}

DeviceArray reshaped(DeviceArray array, Shape shape) {
  const std::size_t size = array.size();
  if (!array.contiguous() || array.nulls != nullptr)
    refuse("only a contiguous array can be reshaped");
  check_size(shape);
  array.set_shape(std::move(shape));
  if (array.size() != size) refuse("the new shape has another number of elements");
  return array;
}

// The values are complete, so the consumer's stream has nothing to wait for.
nb::object to_dlpack(const DeviceArray& array, nb::handle /*stream*/, nb::handle /*max_version*/,
                     const std::optional<std::pair<int, int>>& device, std::optional<bool> copy) {
  if (copy.value_or(false) ||
      (device && *device != std::pair(nb::device::cuda::value, array.device)))
    throw nb::buffer_error("a GpuArray is exported in place; copy it in your own library");
  const nb::object owner = nb::cast(DeviceArray(array));
  return nb::ndarray<>(array.data, array.shape.size(), array.shape.data(), owner,
                       array.strides.data(), dlpack_type(array.type), nb::device::cuda::value,
                       array.device)
      .cast(nb::rv_policy::reference);
}

nb::typed<nb::dict, nb::str, nb::any> to_interface(const DeviceArray& array) {
  const std::size_t element = gpu::bytes_of(array.type);
  std::vector<std::int64_t> strides = array.strides;
  for (std::int64_t& stride : strides) stride *= static_cast<std::int64_t>(element);
  nb::dict fields;
  fields["version"] = 3;
  fields["shape"] = nb::tuple(nb::cast(array.shape));
  fields["strides"] = array.contiguous() ? nb::none() : nb::object(nb::tuple(nb::cast(strides)));
  fields["typestr"] =
      fmt::format("{}{}{}", element == 1 ? '|' : '<', names_of(array.type).kind, element);
  fields["data"] =
      nb::make_tuple(array.size() == 0 ? 0 : reinterpret_cast<std::uintptr_t>(array.data), false);
  fields["stream"] = nb::none();
  return fields;
}

// All bytes from the lowest element to the highest, and the place of the first element among them.
std::pair<nb::ndarray<nb::numpy, std::uint8_t>, std::int64_t> fetch_bytes(
    const DeviceArray& array) {
  const auto element = static_cast<std::int64_t>(gpu::bytes_of(array.type));
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  for (std::size_t i = 0; array.size() > 0 && i < array.shape.size(); ++i) {
    const std::int64_t reach = static_cast<std::int64_t>(array.shape[i] - 1) * array.strides[i];
    (reach < 0 ? lowest : highest) += reach * element;
  }
  const auto size = static_cast<std::size_t>(array.size() > 0 ? highest - lowest + element : 0);
  std::vector<std::uint8_t> bytes(size);
  if (size > 0) {
    const WithoutGil released;
    gpu::copy_bytes(array.device, bytes.data(), static_cast<std::byte*>(array.data) + lowest, size);
  }
  return {owning_array<nb::ndarray<nb::numpy, std::uint8_t>>(std::move(bytes), {size}), -lowest};
}

DeviceArray from_host(const nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>& values,
                      int device) {
  const NumberType type =
      find_type([&](NumberType one) { return dlpack_type(one) == values.dtype(); });
  const WithoutGil released;
  DeviceArray array =
      gpu::allocate_array(device, type, {values.shape_ptr(), values.shape_ptr() + values.ndim()});
  gpu::copy_bytes(device, array.data, values.data(), values.nbytes());
  return array;
}

// `maps` has, for some columns, the ascending keys and their new values. No keys mean 0, 1, 2...
DeviceArray join_columns(
    const std::vector<DeviceArray>& blocks,
    const std::vector<std::tuple<std::uint32_t, std::vector<float>, std::vector<float>>>& maps) {
  Recoding recoding;
  for (const auto& [column, keys, codes] : maps) {
    if (!keys.empty() && keys.size() != codes.size()) refuse("each key needs one value");
    recoding.maps.push_back({column, codes, keys});
  }
  const WithoutGil released;
  return gpu::join_columns(blocks, recoding, gpu::ArrayOrder::kByRow);
}

using RowNumbers = nb::ndarray<const std::uint32_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

DeviceArray join_rows(const std::vector<DeviceArray>& parts,
                      const std::optional<RowNumbers>& chosen) {
  std::optional<std::span<const std::uint32_t>> rows;
  if (chosen) rows.emplace(chosen->data(), chosen->size());
  const WithoutGil released;
  return gpu::join_rows(parts, gpu::ArrayOrder::kByRow, rows);
}

// In place, with the bits that `class_probabilities` gives on a GPU.
void link_on_host(LinkFunction link,
                  const nb::ndarray<float, nb::ndim<2>, nb::c_contig, nb::device::cpu>& scores) {
  const WithoutGil released;
  for (std::size_t row = 0; row < scores.shape(0); ++row) {
    const Scores<float> own{scores.data() + row * scores.shape(1), 1, scores.shape(1), 1};
    transform(link, own.view(), own);
  }
}

}  // namespace

void bind_gpu_array(nb::module_& module) {
  nb::enum_<LinkFunction>(module, "Link")
      .value("IDENTITY", LinkFunction::kIdentity)
      .value("SIGMOID", LinkFunction::kSigmoid)
      .value("SOFTMAX", LinkFunction::kSoftmax);
  module.def("apply_link", &link_on_host, "link"_a, "scores"_a.noconvert());

  using Self = const DeviceArray&;
  nb::class_<DeviceArray>(module, "GpuArray",
                          "An array on a GPU, which CuPy, PyTorch and JAX take without a copy.")
      .def_static("from_dlpack", &from_dlpack, "device"_a, "export_to"_a)
      .def_static("from_interface", &from_interface, "owner"_a, "address"_a, "dtype"_a, "shape"_a,
                  "strides"_a.none(), "stream"_a.none())
      .def_static("from_host", &from_host, "values"_a, "device"_a,
                  nb::sig("def from_host(values: object, device: int) -> GpuArray"))
      .def_static("join_columns", &join_columns, "blocks"_a, "maps"_a)
      .def_static("join_rows", &join_rows, "parts"_a, "chosen"_a = nb::none())
      .def_ro("device", &DeviceArray::device)
      .def_prop_ro(
          "shape", [](Self self) { return nb::tuple(nb::cast(self.shape)); },
          nb::sig("def shape(self) -> tuple[int, ...]"))
      .def_ro("element_strides", &DeviceArray::strides)
      .def_prop_ro("ndim", [](Self self) { return self.shape.size(); })
      .def_prop_ro("size", &DeviceArray::size)
      .def_prop_ro("dtype", [](Self self) { return names_of(self.type).name; })
      .def_prop_ro("contiguous", &DeviceArray::contiguous)
      .def("__len__", &DeviceArray::rows)
      .def("transposed", &DeviceArray::transposed)
      .def("reshaped", &reshaped, "shape"_a)
      .def("with_nulls", &with_nulls, "nulls"_a)
      .def("fetch_bytes", &fetch_bytes)
      .def("distinct_whole_numbers", &gpu::distinct_whole_numbers, "widest"_a,
           nb::call_guard<WithoutGil>())
      .def("class_probabilities", &gpu::class_probabilities, "link"_a, nb::call_guard<WithoutGil>())
      .def("likeliest_classes", &gpu::likeliest_classes, "classes"_a, nb::call_guard<WithoutGil>())
      .def("classes_by_threshold", &gpu::classes_by_threshold, "threshold"_a, "classes"_a,
           nb::call_guard<WithoutGil>())
      .def("__dlpack_device__",
           [](Self self) { return std::pair(nb::device::cuda::value, self.device); })
      .def("__dlpack__", &to_dlpack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def_prop_ro("__cuda_array_interface__", &to_interface);
}

}  // namespace treering::python
