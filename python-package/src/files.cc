#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "io/local_path.h"
#include "io/object_url.h"
#include "train/read_table.h"
#include "treering/collective.h"

namespace treering::python {
namespace {

void bind_options(nb::module_& module) {
  nb::enum_<Format>(module, "Format")
      .value("guess", Format::kGuess)
      .value("csv", Format::kCsv)
      .value("tsv", Format::kTsv)
      .value("libsvm", Format::kLibsvm)
      .value("parquet", Format::kParquet)
      .value("arrow", Format::kArrow);
  nb::class_<DataOptions>(module, "DataOptions")
      .def(nb::init<>())
      .def_rw("format", &DataOptions::format)
      .def_rw("header", &DataOptions::header)
      .def_rw("label", &DataOptions::label)
      .def_rw("weight", &DataOptions::weight)
      .def_rw("group", &DataOptions::group)
      .def_rw("base_margin", &DataOptions::base_margin)
      .def_rw("ignore", &DataOptions::ignore)
      .def_rw("categorical", &DataOptions::categorical)
      .def("set", [](DataOptions& self, const std::string& name,
                     const std::string& value) { self.set(name, value); })
      .def_rw("missing", &DataOptions::missing)
      .def_rw("weighted_labels", &DataOptions::weighted_labels)
      .def_rw("first_index", &DataOptions::first_index)
      .def("want_no_label", [](DataOptions& self) { self.default_label = DefaultLabel::kNone; });
}

using ReadShard = std::function<Table(std::size_t rank, std::size_t size)>;

std::tuple<Table, FileDoubts, std::optional<ReadShard>> read(
    Communicator& communicator, const nb::bytes& path, const DataOptions& options, bool interval,
    bool first_index_is_given, bool split) {
  const TableRequest request{text_of(path), options, interval, first_index_is_given, python_terms};
  const WithoutGil released;
  Job& job = communicator.job();
  FileTable found =
      split ? read_table(job, request) : read_whole_table(request, job.session().threads_for(0));
  if (!found.read_shard) return {std::move(found.table), std::move(found.doubts), std::nullopt};
  const auto read_shard = [read = found.read_shard](std::size_t rank, std::size_t size) {
    return without_gil([&] { return read({rank, size}); });
  };
  return {std::move(found.table), std::move(found.doubts), read_shard};
}

}  // namespace

void bind_files(nb::module_& module) {
  bind_options(module);
  module.def("local_path",
             [](const nb::bytes& given) { return to_bytes(local_path(text_of(given))); });
  module.def("path_or_url",
             [](const nb::bytes& given) { return to_bytes(path_or_url(text_of(given))); });
  module.def("check_no_secret", [](const nb::bytes& url) { check_no_secret(text_of(url)); });
  module.def("read_table", &read, "communicator"_a, "path"_a, "options"_a, "interval"_a,
             "first_index_is_given"_a, "split"_a);
  nb::class_<FileDoubts>(module, "FileDoubts")
      .def("check", [](const FileDoubts& self, const Table& table, const ModelSnapshot& snapshot,
                       bool by_name) {
        check_doubts(self, table, *snapshot.model,
                     by_name ? Naming::kNeededNames : Naming::kByPosition);
      });
}

}  // namespace treering::python
