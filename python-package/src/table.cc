#include "dataset/tables/table.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/cores.h"
#include "base/device_values.h"
#include "base/text.h"
#include "base/value_passes.h"
#include "bindings.h"
#include "dataset/device_rows.h"
#include "dataset/marked_values.h"
#include "dataset/schema/column_kind.h"
#include "dataset/spill.h"
#include "dataset/tables/table_cache.h"
#include "dataset/views.h"
#include "formats/cells/cells.h"
#include "gpu/device_array.h"

namespace treering::python {
namespace {

// An ndarray takes the GIL to let go of its object, so any thread may be a piece's last owner.
template <class T>
using Flat = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Block = nb::ndarray<nb::ro, nb::ndim<2>, nb::device::cpu>;
template <class T>
using Result = nb::ndarray<nb::numpy, T, nb::ndim<1>>;

template <class T>
Result<T> to_array(std::vector<T> values) {
  const std::size_t size = values.size();
  return owning_array<Result<T>>(std::move(values), {size});
}

template <class T>
void bind_array(nb::class_<Table>& table, const char* name, std::vector<T> Table::* member) {
  table.def_prop_rw(
      name, [member](const Table& self) { return to_array(self.*member); },
      [member](Table& self, const Flat<T>& values) {
        (self.*member).assign(values.data(), values.data() + values.size());
      },
      nb::rv_policy::move);
}

void bind_values(nb::class_<Table>& table, const char* name, SharedValues Table::* member) {
  table.def_prop_rw(
      name, [member](const Table& self) { return to_array((self.*member).get()); },
      [member](Table& self, const Flat<float>& values) {
        self.*member = std::vector(values.data(), values.data() + values.size());
      },
      nb::rv_policy::move);
}

void make_table(Table* self, std::size_t features) {
  if (features > kMaxFeatures)
    refuse("the data has more than {}", count_of(kMaxFeatures, "feature"));
  new (self) Table();
  self->schema.features = static_cast<std::uint32_t>(features);
}

void add(Table& table, Piece piece, float missing) {
  table.add(recoded_piece(std::move(piece),
                          std::make_shared<Recoding>(recoding_for_marker(table.schema, missing))));
}

// The blocks stand side by side. Their values are converted at most once.
void add_on_gpu(Table& table, const std::vector<gpu::DeviceArray>& blocks, float missing) {
  std::size_t columns = 0;
  for (const gpu::DeviceArray& block : blocks) columns += block.columns();
  if (blocks.empty() || columns != table.schema.features) refuse("the rows differ in length");
  const bool as_given = blocks[0].rows() == 0 || (blocks.size() == 1 && std::isnan(missing));
  const WithoutGil released;
  Piece piece = gpu::device_piece(
      as_given ? blocks[0]
               : gpu::join_columns(blocks, recoding_for_marker(table.schema, missing),
                                   gpu::ArrayOrder::kByRow));
  const DeviceRows* const rows = piece.on_device();
  table.converted_on_gpu = rows != nullptr && rows->values() != blocks[0].data;
  table.add(std::move(piece));
}

SharedValues& field_of(Table& table, const std::string& name) {
  if (name == "labels") return table.labels;
  if (name == "weights") return table.weights;
  if (name == "base_margins") return table.base_margins;
  refuse("a table cannot keep {} on a GPU", name);
}

void set_on_gpu(Table& table, const std::string& name, const gpu::DeviceArray& array) {
  SharedValues values = without_gil([&] { return gpu::device_values(array); });
  field_of(table, name) = std::move(values);
}

// Returns a flat view of the field, if it is on a GPU.
std::optional<gpu::DeviceArray> on_gpu(Table& table, const std::string& name) {
  return gpu::array_of(field_of(table, name));
}

bool all_weights_are_zero(const Table& table) {
  ThreadPool pool(1);
  const ValueSummary summary = summarise(table.weights, pool);
  return summary.has_numbers() && !summary.has(ValueSummary::kNan) && summary.within(0, 0);
}

template <class... T>
void point_to_column(std::variant<const T*...>& first, const Block& block, std::int64_t column) {
  const auto point_as = [&]<class One>(const One* values) {
    if (block.dtype() == nb::dtype<One>()) first = values + column * block.stride(1);
    return block.dtype() == nb::dtype<One>();
  };
  if (!(point_as(static_cast<const T*>(block.data())) || ...))
    refuse("values of this type cannot be read in place");
}

// The blocks stand side by side.
void add_dense(Table& table, std::size_t rows, std::vector<Block> blocks, float missing) {
  std::vector<StridedColumn> columns;
  columns.reserve(table.schema.features);
  for (const Block& block : blocks) {
    if (block.shape(0) != rows) refuse("the columns differ in length");
    for (std::int64_t i = 0; std::cmp_less(i, block.shape(1)); ++i) {
      point_to_column(columns.emplace_back(StridedColumn{.stride = block.stride(0)}).first, block,
                      i);
    }
  }
  if (columns.size() != table.schema.features) refuse("the rows differ in length");
  add(table,
      strided_piece(rows, std::move(columns),
                    std::make_shared<std::vector<Block>>(std::move(blocks))),
      missing);
}

// Whether each row of a CSR matrix lies within its arrays, and has ascending features below
// `width`.
bool is_canonical(const Flat<std::uint64_t>& offsets, const Flat<std::uint32_t>& features,
                  std::size_t width) {
  constexpr std::size_t kRowsPerTask = 1U << 14;
  constexpr std::size_t kEntriesForThreads = 1U << 20;
  if (offsets.size() == 0 || offsets.data()[0] != 0) return false;
  std::atomic<bool> canonical = true;
  ThreadPool pool(features.size() < kEntriesForThreads ? 1 : usable_cores());
  pool.run_ranges(offsets.size() - 1, kRowsPerTask, [&](Range rows, std::size_t /*thread*/) {
    const std::uint32_t* const all = features.data();
    std::uint32_t faults = 0;
    for (std::size_t row = rows.begin; row < rows.end && faults == 0; ++row) {
      const std::uint64_t begin = offsets.data()[row];
      const std::uint64_t end = offsets.data()[row + 1];
      if (begin > end || end > features.size() || (begin < end && all[end - 1] >= width))
        faults = 1;
      for (std::uint64_t i = faults == 0 ? begin + 1 : end; i < end; ++i)
        faults |= all[i - 1] >= all[i] ? 1U : 0U;
    }
    if (faults != 0) canonical = false;
  });
  return canonical;
}

// The caller has checked that the features are in range, and distinct within a row. If another
// thread then changes them, the results are wrong but no reader goes out of bounds. The offsets are
// trusted, and so must be a copy that no other thread has.
void add_sparse(Table& table, const Flat<std::uint64_t>& offsets,
                const Flat<std::uint32_t>& features, const Flat<float>& values, float missing) {
  const std::span ends(offsets.data(), offsets.size());
  if (ends.empty() || !std::ranges::is_sorted(ends) ||
      ends.back() > std::min(features.size(), values.size())) {
    refuse("the sparse matrix is damaged: its indptr does not fit its data");
  }
  add(table,
      {.rows = {ends.size() - 1, values.data(), 0, offsets.data(), features.data()},
       .storage =
           std::make_shared<std::tuple<Flat<std::uint64_t>, Flat<std::uint32_t>, Flat<float>>>(
               offsets, features, values)},
      missing);
}

void set_names(Table& table, std::vector<std::string> names) {
  if (!names.empty() && names.size() != table.schema.features) {
    refuse("feature_names has {} for {}", count_of(names.size(), "name"),
           count_of(table.schema.features, "column"));
  }
  table.schema.names = std::move(names);
}

std::vector<bool> categorical(const Table& table) {
  std::vector<bool> flags(table.schema.info.size());
  for (std::size_t i = 0; i < flags.size(); ++i) flags[i] = table.schema.categorical(i);
  return flags;
}

void set_categorical(Table& table, const std::vector<bool>& flags) {
  if (!flags.empty() && flags.size() != table.schema.features) {
    refuse("feature_types has {} for {}", count_of(flags.size(), "type"),
           count_of(table.schema.features, "column"));
  }
  // The codes of text depend on which other words the table happens to have.
  for (std::size_t i = 0; i < flags.size(); ++i) {
    const CategorySource& source = table.category_source(i);
    if (flags[i] || source.type != CategoryType::kText || !source.declared.empty() ||
        kind_of(table.schema, i) != ColumnKind::kNames)
      continue;
    refuse(
        "{} has text, so its feature type must be 'c'\n  next: give it that type, or convert it to "
        "numbers",
        column_name(table.schema, i));
  }
  table.schema.info.resize(flags.size());
  for (std::size_t i = 0; i < flags.size(); ++i) table.schema.info[i].categorical = flags[i];
}

// `declared` says whether the user declared the names, and `one_list` whether in this order.
void set_categories(Table& table, std::size_t feature, const std::vector<nb::bytes>& names,
                    CategoryType type, bool declared, bool one_list) {
  std::vector<std::string> kept;
  kept.reserve(names.size());
  for (const nb::bytes& name : names) kept.push_back(text_of(name));
  table.set_categories(feature, std::move(kept),
                       {type, std::vector(declared ? names.size() : 0, true), one_list});
}

// Call this in ascending order of feature, and before any rows are added.
void mark_times(Table& table, std::uint32_t feature, TimeKind kind) {
  table.schema.reading.times.push_back({feature, kind});
}

// Only records the marker for the model. `add` is what removes it from the rows.
void note_missing(Table& table, float marker) { table.schema.reading.missing = {{narrow(marker)}}; }

void set_places(Table& table, const std::vector<std::pair<std::uint64_t, std::uint64_t>>& places) {
  table.places.clear();
  for (const auto& [first_row, rows] : places) table.places.push_back({first_row, rows});
}

// `read(rank, size)` returns another shard.
void set_origin(Table& table, std::size_t rank, std::size_t size, const nb::object& read) {
  const auto read_shard = [function = keep_alive(read)](Seat seat) {
    const WithGil gil;
    return nb::cast<Table>(nb::handle(function.get())(seat.rank, seat.size));
  };
  table.origin = std::make_shared<TableOrigin>(TableOrigin{{rank, size}, read_shard});
}

// Returns nullopt if the table already holds that shard. Other threads may be reading `table`.
std::optional<Table> other_shard(const Table& table, std::size_t rank, std::size_t size) {
  if (!table.origin || table.origin->seat == Seat{rank, size}) return std::nullopt;
  Table copy = table;
  take_shard(copy, {rank, size});
  return copy;
}

// Calls `visit(row, feature, value)` without the GIL, and so on a copy of the table's pieces.
template <class Visit>
void for_each_value(const Table& table, Visit visit) {
  constexpr std::size_t kRowsPerTask = 4096;
  const Dataset values = table.values();  // NOLINT(performance-unnecessary-copy-initialization)
  const Range features{0, table.schema.features};
  const WithoutGil released;
  ThreadPool(1).run_ranges(values.rows(), kRowsPerTask, [&](Range rows, std::size_t /*thread*/) {
    values.for_each_value(rows, features, visit);
  });
}

// It works without the GIL, and so on a copy of the table.
Table take_values(const Table& table, const Flat<std::uint32_t>& rows, Spill& spill) {
  const Table source = table;  // NOLINT(performance-unnecessary-copy-initialization)
  const WithoutGil released;
  return slice_values(source, {rows.data(), rows.data() + rows.size()}, spill);
}

std::uint64_t count_values(const Table& table) {
  std::uint64_t count = 0;
  for_each_value(table, [&](std::size_t, std::size_t, float) { ++count; });
  return count;
}

// How many values each row has, and their features and values.
std::tuple<Result<std::uint32_t>, Result<std::uint32_t>, Result<float>> entries(
    const Table& table) {
  std::vector<std::uint32_t> counts(table.rows());
  std::vector<std::uint32_t> features;
  std::vector<float> values;
  for_each_value(table, [&](std::size_t row, std::size_t feature, float value) {
    ++counts[row];
    features.push_back(static_cast<std::uint32_t>(feature));
    values.push_back(value);
  });
  return {to_array(std::move(counts)), to_array(std::move(features)), to_array(std::move(values))};
}

}  // namespace

void bind_table(nb::module_& module) {
  nb::class_<Spill>(module, "Spill")
      .def(nb::init<std::string, std::size_t>(), "folder"_a, "threads"_a)
      .def_static(
          "temporary",
          [](bool may_use_memory, std::size_t threads) {
            return Spill(may_use_memory ? Spill::IfFull::kUseMemory : Spill::IfFull::kFail,
                         threads);
          },
          "may_use_memory"_a, "threads"_a);

  module.def("is_canonical", &is_canonical, "offsets"_a, "features"_a, "width"_a,
             nb::call_guard<WithoutGil>());

  nb::enum_<TimeKind>(module, "TimeKind")
      .value("DATE", TimeKind::kDate)
      .value("CLOCK", TimeKind::kClock);

  nb::class_<Table> table(module, "Table");
  table.def("__init__", &make_table, "features"_a = 0)
      .def("copy", [](const Table& self) { return self; })
      .def_prop_ro("rows", &Table::rows)
      .def_prop_ro("features", [](const Table& self) { return self.schema.features; })
      .def_prop_rw(
          "names", [](const Table& self) { return self.schema.names; }, &set_names)
      .def_prop_rw("categorical", &categorical, &set_categorical)
      .def_prop_rw(
          "classes", [](const Table& self) { return self.schema.classes; },
          [](Table& self, std::vector<std::string> names) {
            self.schema.classes = std::move(names);
          })
      .def_rw("targets", &Table::targets)
      .def_rw("outer_queries", &Table::outer_queries)
      .def("set_categories", &set_categories, "feature"_a, "names"_a, "type"_a, "declared"_a,
           "one_list"_a)
      .def("mark_times", &mark_times, "feature"_a, "kind"_a)
      .def("note_missing", &note_missing, "marker"_a)
      .def("set_origin", &set_origin, "rank"_a, "size"_a, "read"_a)
      .def("forget_origin",
           [](Table& self) {
             self.origin.reset();
             self.read_again = nullptr;
           })
      .def_prop_ro(
          "is_spilled",
          [](const Table& self) { return std::ranges::any_of(self.values().pieces(), is_spilled); })
      .def("other_shard", &other_shard, "rank"_a, "size"_a)
      .def("set_places", &set_places, "places"_a)
      .def("add_dense", &add_dense, "rows"_a, "blocks"_a.noconvert(), "missing"_a,
           nb::sig("def add_dense(self, rows: int, blocks: list[numpy.typing.NDArray[typing.Any]], "
                   "missing: float) -> None"))
      .def("add_sparse", &add_sparse, "offsets"_a, "features"_a, "values"_a, "missing"_a)
      .def("set_on_gpu", &set_on_gpu, "field"_a, "values"_a)
      .def("on_gpu", &on_gpu, "field"_a)
      .def("all_weights_are_zero", &all_weights_are_zero)
      .def_prop_ro("gpu", [](const Table& self) { return gpu_holding(self.values()); })
      // The next four are only for a table that is being built, which no other thread can see.
      .def("add_on_gpu", &add_on_gpu, "blocks"_a, "missing"_a)
      .def("append_values", &Table::append_values, "batch"_a, "spill"_a.none(),
           nb::call_guard<WithoutGil>())
      .def("hold_values", &hold_values, "spill"_a, nb::call_guard<WithoutGil>())
      .def("checksum", &checksum_of_values, nb::call_guard<WithoutGil>())
      .def("keep_bins", [](Table& self) { self.cache = std::make_shared<TableCache>(); })
      .def("take_values", &take_values, "rows"_a, "spill"_a)
      .def("count_values", &count_values)
      .def("entries", &entries);
  bind_values(table, "labels", &Table::labels);
  bind_array(table, "lower_bounds", &Table::lower_bounds);
  bind_array(table, "upper_bounds", &Table::upper_bounds);
  bind_values(table, "weights", &Table::weights);
  bind_values(table, "base_margins", &Table::base_margins);
  bind_array(table, "query_starts", &Table::query_starts);
}

}  // namespace treering::python
