// Reading, saving and slicing a model that does not change.

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "io/file.h"
#include "model/dump.h"
#include "model/editing.h"
#include "model/importance.h"
#include "model/model_file.h"
#include "model/objective_settings.h"
#include "serve/host/prediction.h"

namespace treering::python {
namespace {

using Self = const ModelSnapshot&;

template <class Make>
ModelSnapshot new_model(const Make& make) {
  return {without_gil([&] { return std::make_shared<Model>(make()); })};
}

std::vector<std::string> dump_trees(Self self, DumpFormat format, bool with_stats,
                                    std::vector<std::string> names, std::vector<std::string> types,
                                    const DotStyle& style) {
  const TreeDumpOptions options{format, with_stats, std::move(names), std::move(types), style};
  const WithoutGil released;
  std::vector<std::string> dumps;
  dumps.reserve(self.model->trees.size());
  for (const Tree& tree : self.model->trees) dumps.push_back(dump_tree(tree, options));
  return dumps;
}

// The group's name, and all its settings.
std::pair<std::string, std::map<std::string, std::string>> objective_group(Self self) {
  SettingGroup group = settings_of(self.model->objective);
  for (const auto& [name, value] : self.model->objective_settings) {
    if (group.defaults.contains(name)) group.defaults[name] = value;
  }
  return {group.name, group.defaults};
}

// For each feature, its categories by code and whether they are integers.
std::vector<std::pair<std::vector<nb::bytes>, bool>> categories_of(Self self) {
  const Schema& schema = self.model->schema;
  std::vector<std::pair<std::vector<nb::bytes>, bool>> features(schema.features);
  for (std::size_t i = 0; i < schema.info.size(); ++i) {
    const Categories& categories = schema.info[i].categories;
    for (const std::string& name : categories.names) features[i].first.push_back(to_bytes(name));
    features[i].second = categories.integers;
  }
  return features;
}

void write_atomically(const nb::bytes& path, const nb::bytes& content) {
  const std::string_view text(content.c_str(), content.size());
  const std::string name = text_of(path);
  const WithoutGil unlocked;
  check_writable(name);
  write_file(name, text);
}

void check_output(const nb::bytes& path) {
  without_gil([name = text_of(path)] { check_writable(name); });
}

nb::bytes read_small_file(const nb::bytes& path) {
  constexpr std::uint64_t kMostBytes = 1U << 30;
  return to_bytes(without_gil([name = text_of(path)] { return read_file(name, kMostBytes); }));
}

void bind_options(nb::module_& module) {
  nb::enum_<PredictionKind>(module, "PredictionKind")
      .value("VALUE", PredictionKind::kValue)
      .value("MARGIN", PredictionKind::kMargin)
      .value("LEAF", PredictionKind::kLeaf)
      .value("CONTRIBUTIONS", PredictionKind::kContributions)
      .value("INTERACTIONS", PredictionKind::kInteractions);
  nb::enum_<DumpFormat>(module, "DumpFormat")
      .value("TEXT", DumpFormat::kText)
      .value("JSON", DumpFormat::kJson)
      .value("DOT", DumpFormat::kDot);
  nb::class_<DotStyle>(module, "DotStyle")
      .def(nb::init())
      .def_rw("yes_color", &DotStyle::yes_color)
      .def_rw("no_color", &DotStyle::no_color)
      .def_rw("graph_lines", &DotStyle::graph_lines)
      .def_rw("split_attributes", &DotStyle::split_attributes)
      .def_rw("leaf_attributes", &DotStyle::leaf_attributes);
}

void bind_storage(nb::class_<ModelSnapshot>& type) {
  type.def_static("from_bytes",
                  [](const nb::bytes& bytes) {
                    const std::string_view view(bytes.c_str(), bytes.size());
                    return new_model([&] { return model_from_bytes(view); });
                  })
      .def_static("from_file",
                  [](const nb::bytes& path) {
                    return new_model([name = text_of(path)] { return load_model(name); });
                  })
      .def(
          "to_bytes",
          [](Self self, bool binary) {
            return to_bytes(without_gil(
                [&] { return binary ? to_ubjson(*self.model) : to_json(*self.model); }));
          },
          "binary"_a)
      .def("save", [](Self self, const nb::bytes& path) {
        without_gil([&, name = text_of(path)] { save_model(*self.model, name); });
      });
}

void bind_properties(nb::class_<ModelSnapshot>& type) {
  type.def_prop_ro("outputs", [](Self self) { return self.model->outputs(); })
      .def_prop_ro("rounds", [](Self self) { return self.model->rounds(); })
      .def_prop_ro("trees", [](Self self) { return self.model->trees.size(); })
      .def_prop_ro("features", [](Self self) { return self.model->schema.features; })
      .def_prop_ro("parallel_trees", [](Self self) { return self.model->parallel_trees; })
      .def_prop_ro("base_score", [](Self self) { return self.model->base_score; })
      .def_prop_ro("outputs_are_classes", [](Self self) { return self.model->outputs_are_classes; })
      .def_prop_ro("objective",
                   [](Self self) { return std::string(name_of(self.model->objective)); })
      .def_prop_ro("objective_group", objective_group)
      .def_prop_ro("missing", [](Self self) { return self.model->schema.reading.missing.numbers; })
      .def_prop_ro("categories", categories_of)
      .def_prop_ro("attributes", [](Self self) { return attributes_of(*self.model); })
      .def_prop_ro("feature_names", [](Self self) { return self.model->schema.names; })
      .def_prop_ro("feature_types", [](Self self) { return feature_types_of(*self.model); });
}

}  // namespace

void bind_model(nb::module_& module) {
  bind_options(module);
  module.def("write_atomically", write_atomically);
  module.def("check_writable", &check_output);
  module.def("read_file", &read_small_file);
  nb::class_<ModelSnapshot> type(module, "Model");
  bind_storage(type);
  bind_properties(type);
  type.def("slice",
           [](Self self, std::size_t begin, std::size_t end, std::size_t step) {
             return new_model([&] { return slice(*self.model, begin, end, step); });
           })
      .def("with_one_base_score",
           [](Self self) { return new_model([&] { return with_one_base_score(*self.model); }); })
      .def("importance",
           [](Self self, const std::string& kind) {
             return feature_importance(self.model->trees, importance_named(kind));
           })
      .def("dump", dump_trees);
}

}  // namespace treering::python
