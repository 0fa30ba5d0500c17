#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "collective/job_facts.h"
#include "io/file_list.h"
#include "io/local_path.h"
#include "train/read_table.h"
#include "treering/collective.h"

namespace treering::python {
namespace {

void bind_options(nb::module_& module) {
  nb::enum_<Format>(module, "Format")
      .value("guess", Format::kGuess)
      .value("csv", Format::kCsv)
      .value("tsv", Format::kTsv)
      .value("libsvm", Format::kLibsvm);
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

struct ParquetFiles {
  std::string pattern;
  std::vector<std::string> names;
  std::string fingerprint;

  auto fields() { return std::tie(pattern, names, fingerprint); }
};

// Returns the files that rank 0 had when the job first made this call.
ParquetFiles first_files(Job& job, const ParquetFiles& own) {
  std::optional<ParquetFiles> held;
  return decode<ParquetFiles>(job.call(Call::kRead, [&](Group& group) {
    const JobFacts facts(job.session(), job.session().call_name() + "/Parquet/" + own.pattern);
    return encode(facts.settle(group, "files", held, [&] {
      require_same(
          group, {{"Parquet files with fingerprint", own.fingerprint}},
          "give every worker the same files or, if each has its own part, pass split=False");
      ParquetFiles first = own;
      group.broadcast_value(first, 0);
      return first;
    }));
  }));
}

// Returns the files that this worker must read, and the fingerprint that they must have.
std::tuple<std::vector<nb::bytes>, std::string> agree_on_parquet_files(
    Communicator& communicator, const nb::bytes& pattern, std::vector<nb::bytes> names,
    const std::string& fingerprint) {
  ParquetFiles own{text_of(pattern), {}, fingerprint};
  for (const nb::bytes& name : names) own.names.push_back(text_of(name));
  const ParquetFiles first = without_gil([&] { return first_files(communicator.job(), own); });
  if (first.fingerprint != own.fingerprint && first.pattern == own.pattern) {
    names.clear();
    for (const std::string& name : first.names) names.push_back(to_bytes(name));
  }
  return {std::move(names), first.fingerprint};
}

std::vector<nb::bytes> file_names(const nb::bytes& pattern) {
  std::vector<nb::bytes> names;
  for (const std::string& name : list_file_names(text_of(pattern))) names.push_back(to_bytes(name));
  return names;
}

}  // namespace

void bind_files(nb::module_& module) {
  bind_options(module);
  module.def("file_names", file_names);
  module.def("local_path",
             [](const nb::bytes& given) { return to_bytes(local_path(text_of(given))); });
  module.def("label_names",
             [] { return std::vector<std::string>(kLabelNames.begin(), kLabelNames.end()); });
  module.def("agree_on_parquet_files", &agree_on_parquet_files);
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
