// What a training keeps and shows besides its model: its rounds, its bar and its report.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/progress_bar.h"
#include "bindings.h"
#include "train/checkpoints/memory_store.h"
#include "train/checkpoints/supervised_folder.h"
#include "train/observers/progress_display.h"
#include "train/report/recorder.h"

namespace treering::python {
namespace {

using namespace nb::literals;

std::string text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes bytes_of(const std::string& text) { return nb::bytes(text.data(), text.size()); }

std::vector<Bytes> from_python(const std::vector<nb::bytes>& given) {
  std::vector<Bytes> entries;
  entries.reserve(given.size());
  for (const nb::bytes& entry : given) {
    const auto* const first = static_cast<const std::byte*>(entry.data());
    entries.emplace_back(first, first + entry.size());
  }
  return entries;
}

std::vector<nb::bytes> to_python(const std::vector<Bytes>& entries) {
  std::vector<nb::bytes> list;
  list.reserve(entries.size());
  for (const Bytes& entry : entries) list.emplace_back(entry.data(), entry.size());
  return list;
}

void bind_stores(nb::module_& module) {
  nb::class_<MemoryStore>(module, "MemoryStore")
      .def("__init__",
           [](MemoryStore* self, const std::vector<nb::bytes>& earlier, std::size_t done,
              const nb::bytes& name) {
             new (self) MemoryStore(from_python(earlier), done, text_of(name));
           })
      .def("entries_from", [](const MemoryStore& store, std::size_t first) {
        return to_python(store.entries_from(first));
      });
  nb::class_<SupervisedFolder>(module, "SupervisedFolder")
      .def("__init__",
           [](SupervisedFolder* self, const nb::bytes& path) {
             const std::string name = text_of(path);
             const WithoutGil released;
             new (self) SupervisedFolder(name);
           })
      .def("take_entries",
           [](SupervisedFolder& folder) { return to_python(folder.take_entries()); })
      .def("append",
           [](SupervisedFolder& folder, const std::vector<nb::bytes>& entries) {
             folder.append(from_python(entries));
           })
      .def("close", &SupervisedFolder::close, nb::call_guard<WithoutGil>());
}

void bind_bar(nb::module_& module) {
  nb::class_<ProgressDisplay>(module, "ProgressDisplay")
      .def(
          "__init__",
          [](ProgressDisplay* self, bool may_stop_early, const nb::object& draw) {
            // Copies of this function are made without the GIL, so they share one reference.
            const auto shared = std::make_shared<nb::object>(draw);
            const ProgressDisplay::Draw call = [shared](const Progress& bar) {
              const WithGil gil;
              (*shared)(bar.label, bar.fraction, bar.detail);
            };
            new (self) ProgressDisplay(may_stop_early, draw.is_none() ? nullptr : call);
          },
          "may_stop_early"_a, "draw"_a.none());
  module.def("can_show_progress", can_show_progress);
  module.def("progress_line", [](std::string label, double fraction, std::string detail) {
    return progress_line({std::move(label), fraction, std::move(detail)});
  });
  module.def("set_bottom_line", set_bottom_line, nb::call_guard<nb::gil_scoped_release>());
  module.def("write_above_bottom_line", [](int fd, const nb::bytes& given) {
    const std::string text = text_of(given);
    const nb::gil_scoped_release released;
    write_above_bottom_line(fd, text);
  });
}

void bind_record(nb::module_& module) {
  nb::class_<RunRecord>(module, "RunRecord")
      .def_rw("resumed_from", &RunRecord::resumed_from)
      .def_ro("rounds", &RunRecord::rounds)
      .def("add_earlier_attempts", &RunRecord::add_earlier_attempts, "seconds"_a, "faults"_a)
      .def("report", [](const RunRecord& run,
                        const nb::bytes& path) { return bytes_of(report_for(text_of(path), run)); })
      .def("page", report_html)
      .def("trace", [](const RunRecord& run) { return bytes_of(trace_json(run)); });
}

}  // namespace

void bind_outputs(nb::module_& module) {
  bind_stores(module);
  bind_bar(module);
  bind_record(module);
}

}  // namespace treering::python
