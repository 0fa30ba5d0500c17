#include "formats/cells/large_numbers.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <set>

#include "bindings.h"
#include "dataset/device_rows.h"
#include "dataset/tables/table.h"

namespace treering::python {
namespace {

template <class T>
using Column = nb::ndarray<const T, nb::ndim<1>, nb::device::cpu>;

// The inner loop vectorises, unlike one that stops at the first.
bool has_large(const Rows& rows) {
  const std::size_t begin = rows.sparse() ? rows.offsets[0] : 0;
  const std::size_t end = rows.sparse() ? rows.offsets[rows.count] : rows.count * rows.width;
  std::uint32_t found = 0;
  for (std::size_t i = begin; i < end; ++i) found |= std::abs(rows.values[i]) >= 0x1p24F ? 1U : 0U;
  return found != 0;
}

void find_large(const Rows& rows, std::set<std::size_t>& features) {
  if (!has_large(rows)) return;
  if (rows.sparse()) {
    for (std::size_t i = rows.offsets[0]; i < rows.offsets[rows.count]; ++i) {
      if (is_large(rows.values[i])) features.insert(rows.features[i]);
    }
    return;
  }
  std::vector<std::uint32_t> found(rows.width);
  for (std::size_t row = 0; row < rows.count; ++row) {
    const float* const values = rows.values + row * rows.width;
    for (std::size_t i = 0; i < found.size(); ++i)
      found[i] |= std::abs(values[i]) >= 0x1p24F ? 1U : 0U;
  }
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (found[i] != 0) features.insert(i);
  }
}

// The features that have a value from 2^24 on, in order. To take only milliseconds, it reads some
// millions of values at most: runs of rows that are spread evenly from the first to the last.
std::vector<std::size_t> large_features(const Table& table) {
  constexpr std::size_t kValuesToRead = 1U << 22;
  constexpr std::size_t kRowsPerRun = 256;
  std::set<std::size_t> found;
  Tile tile;
  for (const Piece& piece : table.values().pieces()) {
    if (piece.on_device() != nullptr) {
      const auto summaries = piece.on_device()->summarise({0, piece.rows.width});
      for (std::size_t i = 0; i < summaries.size(); ++i) {
        if (!summaries[i].within(1 - 0x1p24F, 0x1p24F - 1)) found.insert(i);
      }
      continue;
    }
    const std::size_t count = piece.rows.count;
    const Rows first = piece.read({0, std::min(count, kRowsPerRun)}, kAllFeatures, tile).rows;
    const std::size_t per_row = first.sparse()
                                    ? (first.offsets[first.count] - first.offsets[0]) / first.count
                                    : first.width;
    const std::size_t step = kRowsPerRun * (1 + table.rows() * per_row / kValuesToRead);
    const auto read = [&](Range rows) {
      while (rows.size() > 0) {
        const Rows run = piece.read(rows, kAllFeatures, tile).rows;
        find_large(run, found);
        rows.begin += run.count;
      }
    };
    for (std::size_t row = 0; row < count; row += step)
      read({row, std::min(count, row + kRowsPerRun)});
    if (step > kRowsPerRun) read({count - std::min(count, kRowsPerRun), count});
  }
  return {found.begin(), found.end()};
}

template <class T>
void add_column(LargeNumbers& numbers, std::uint32_t feature, const Column<T>& column) {
  const auto values = column.view();
  for (std::size_t row = 0; row < values.shape(0) && !numbers.is_settled(feature); ++row) {
    const T value = values(row);
    if (!is_large(static_cast<double>(value))) continue;
    if constexpr (std::is_integral_v<T>) {
      numbers.add({feature, value});
    } else {
      numbers.add(feature, value);
    }
  }
}

}  // namespace

void bind_large_numbers(nb::module_& module) {
  // These are only for a table that is still being built, which no other thread can see.
  module.def("large_features", &large_features, "table"_a, nb::call_guard<WithoutGil>());
  nb::class_<LargeNumbers>(module, "LargeNumbers")
      .def(nb::init<>())
      .def("is_settled", &LargeNumbers::is_settled, "feature"_a)
      .def("add", &add_column<std::int64_t>, "feature"_a, "values"_a.noconvert())
      .def("add", &add_column<double>, "feature"_a, "values"_a.noconvert())
      .def(
          "keep_in",
          [](const LargeNumbers& self, Table& table) { table.large_numbers = self.sample(); },
          "table"_a);
}

}  // namespace treering::python
