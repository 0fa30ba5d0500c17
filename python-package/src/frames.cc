// Takes frames through Arrow's PyCapsule interface.

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "base/error.h"
#include "base/text.h"
#include "bindings.h"
#include "dataset/tables/arrow_features.h"

namespace treering::python {
namespace {

using Values = nb::ndarray<nb::numpy, nb::ro>;

template <class Structure>
Structure& content_of(const nb::handle& capsule, const char* name) {
  auto* const content = static_cast<Structure*>(PyCapsule_GetPointer(capsule.ptr(), name));
  if (content == nullptr) throw nb::python_error();
  if (content->release == nullptr)
    refuse("the data's Arrow stream has been read already\n  next: make a new one");
  return *content;
}

// A producer may need the GIL on another thread, to give its schema and to stop.
void open_stream(ArrowStream* self, const nb::object& capsule, bool is_column) {
  auto& stream = content_of<ArrowArrayStream>(capsule, "arrow_array_stream");
  const WithoutGil released;
  new (self) ArrowStream(stream, is_column);
}

void open_array(ArrowStream* self, const nb::object& schema, const nb::object& array,
                bool is_column) {
  new (self) ArrowStream(content_of<ArrowSchema>(schema, "arrow_schema"),
                         content_of<ArrowArray>(array, "arrow_array"), is_column);
}

std::optional<nb::bytes> metadata(const ArrowStream& stream, const std::string& key) {
  const auto value = metadata_of(stream.schema(), key);
  return value ? std::optional(to_bytes(*value)) : std::nullopt;
}

// The arrays of a vector column have two dimensions.
std::vector<Values> chunks_of(const FeatureColumn& column) {
  using Storage = std::shared_ptr<const void>;
  const nb::capsule owner(new Storage(column.storage),
                          [](void* storage) noexcept { delete static_cast<Storage*>(storage); });
  std::vector<Values> arrays;
  for (const FeatureColumn::Chunk& chunk : column.chunks) {
    if (chunk.rows == 0) continue;
    const std::array shape = {chunk.rows, column.width};
    const std::size_t axes = column.kind == ValueKind::kVector ? 2 : 1;
    std::visit(
        [&]<class T>(const T* first) {
          arrays.emplace_back(first, axes, shape.data(), owner, nullptr, nb::dtype<T>());
        },
        chunk.values.first);
  }
  return arrays;
}

std::vector<nb::bytes> categories_of(const FeatureColumn& column) {
  std::vector<nb::bytes> names;
  names.reserve(column.categories.size());
  for (const std::string& name : column.categories) names.push_back(to_bytes(name));
  return names;
}

}  // namespace

void bind_frames(nb::module_& module) {
  module.attr("SHORTEST_MEAN_CHUNK") = kShortestMeanChunk;
  nb::enum_<ValueKind>(module, "ValueKind")
      .value("NULL", ValueKind::kNull)
      .value("BOOLEAN", ValueKind::kBoolean)
      .value("INTEGER", ValueKind::kInteger)
      .value("REAL", ValueKind::kReal)
      .value("DATE", ValueKind::kDate)
      .value("CLOCK", ValueKind::kClock)
      .value("TEXT", ValueKind::kText)
      .value("BYTES", ValueKind::kBytes)
      .value("VECTOR", ValueKind::kVector);

  nb::class_<ChunkedColumn>(module, "ChunkedColumn")
      .def_rw("name", &ChunkedColumn::name)
      .def_ro("rows", &ChunkedColumn::rows)
      .def("add_large_numbers", &add_large_numbers, "position"_a, "feature"_a, "numbers"_a,
           nb::call_guard<WithoutGil>());

  // These are only for one thread at a time.
  nb::class_<ArrowStream>(module, "ArrowStream")
      .def("__init__", &open_stream, "stream"_a, "is_column"_a)
      .def("__init__", &open_array, "schema"_a, "array"_a, "is_column"_a)
      .def_prop_ro("is_table", &ArrowStream::is_table)
      .def_prop_ro("is_at_end", &ArrowStream::is_at_end)
      .def("metadata", &metadata, "key"_a)
      .def("read", &ArrowStream::read, "values"_a = nb::none(), nb::call_guard<WithoutGil>())
      .def("close", &ArrowStream::close, nb::call_guard<WithoutGil>());

  nb::class_<FeatureColumn>(module, "FeatureColumn")
      .def_ro("kind", &FeatureColumn::kind, nb::rv_policy::copy)
      .def_ro("width", &FeatureColumn::width)
      .def("chunks", &chunks_of,
           nb::sig("def chunks(self) -> list[numpy.typing.NDArray[typing.Any]]"))
      .def_ro("is_categorical", &FeatureColumn::is_categorical)
      .def_ro("is_dictionary", &FeatureColumn::is_dictionary)
      .def("categories", &categories_of)
      .def_ro("type", &FeatureColumn::type, nb::rv_policy::copy)
      .def_ro("is_declared", &FeatureColumn::is_declared)
      .def_ro("lists_differ", &FeatureColumn::lists_differ);

  module.def(
      "convert_columns",
      [](const std::vector<const ChunkedColumn*>& columns, std::size_t threads) {
        return convert_columns(columns, threads);
      },
      "columns"_a, "threads"_a, nb::call_guard<WithoutGil>());
}

}  // namespace treering::python
