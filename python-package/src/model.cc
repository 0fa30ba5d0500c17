#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "base/buffer.h"
#include "bindings.h"
#include "io/file.h"
#include "learn/params/given_params.h"
#include "model/dump.h"
#include "model/editing.h"
#include "model/importance.h"
#include "model/model_file.h"
#include "model/objective_settings.h"
#include "serve/served_model.h"

namespace treering::python {
namespace {

using nb::literals::operator""_a;
using Predictions = nb::ndarray<nb::numpy, float, nb::ndim<2>>;

// Runs `work(model)` without the GIL, on the model as it is now.
template <class Work>
auto with_snapshot(const ModelHandle& handle, const Work& work) {
  const std::shared_ptr<const Model> model = handle.snapshot();
  const WithoutGil unlocked;
  return work(*model);
}

template <class Make>
ModelHandle new_handle(const Make& make) {
  ModelHandle handle;
  Model& model = handle.edit();
  {
    const WithoutGil unlocked;
    model = make();
  }
  return handle;
}

std::string text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// Unlike a vector's, a Buffer's pages are first touched by the threads that fill them.
Predictions to_numpy(Buffer<float> values, std::size_t rows, std::size_t width) {
  auto held = std::make_unique<Buffer<float>>(std::move(values));
  held->reserve(1);  // NumPy takes no null pointer
  const nb::capsule owner(
      held.get(), [](void* buffer) noexcept { delete static_cast<Buffer<float>*>(buffer); });
  return Predictions(held.release()->data(), {rows, width}, owner);
}

// The values row by row, and the warnings about the device and about the rows, which may be empty.
// With `stay_on_gpu`, values that were computed from rows on a GPU are left there.
std::tuple<std::variant<Predictions, gpu::DeviceArray>, std::string, std::string> predict(
    const ModelHandle& handle, const Table& given, PredictionKind kind, std::size_t begin,
    std::size_t end, bool approximate, bool by_name, const ParameterList& list, bool stay_on_gpu) {
  const Params params = read_scopes(list, {Scope::kMachine});
  const PredictionRequest request{{kind, {begin, end}, approximate, params.gpus},
                                  by_name ? Naming::kNeededNames : Naming::kByPosition,
                                  params.nthread,
                                  stay_on_gpu};
  const Table table = given;  // NOLINT(performance-unnecessary-copy-initialization): it may change
  const ServedModel served{handle.snapshot(), handle.predictors()};
  Buffer<float> values;
  PredictionResult result;
  {
    const WithoutGil unlocked;
    result = served.predict(table, request, [&](std::size_t count) {
      values.resize(count);
      return std::span(values);
    });
  }
  if (result.on_gpu) return {std::move(*result.on_gpu), result.device_warning, result.rows_warning};
  return {to_numpy(std::move(values), table.rows(), result.width), result.device_warning,
          result.rows_warning};
}

std::vector<std::string> dump_trees(const ModelHandle& handle, DumpFormat format, bool with_stats,
                                    std::vector<std::string> names, std::vector<std::string> types,
                                    const DotStyle& style) {
  const TreeDumpOptions options{format, with_stats, std::move(names), std::move(types), style};
  return with_snapshot(handle, [&](const Model& model) {
    std::vector<std::string> dumps;
    dumps.reserve(model.trees.size());
    for (const Tree& tree : model.trees) dumps.push_back(dump_tree(tree, options));
    return dumps;
  });
}

// The group's name, and all its settings.
std::pair<std::string, std::map<std::string, std::string>> objective_group(
    const ModelHandle& handle) {
  const std::shared_ptr<const Model> model = handle.snapshot();
  SettingGroup group = settings_of(model->objective);
  for (const auto& [name, value] : model->objective_settings) {
    if (group.defaults.contains(name)) group.defaults[name] = value;
  }
  return {group.name, group.defaults};
}

// For each feature, its categories by code and whether they are integers.
std::vector<std::pair<std::vector<nb::bytes>, bool>> categories_of(const ModelHandle& handle) {
  const std::shared_ptr<const Model> model = handle.snapshot();
  std::vector<std::pair<std::vector<nb::bytes>, bool>> features(model->schema.features);
  for (std::size_t i = 0; i < model->schema.info.size(); ++i) {
    const Categories& categories = model->schema.info[i].categories;
    for (const std::string& name : categories.names)
      features[i].first.emplace_back(name.data(), name.size());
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

void bind_storage(nb::class_<ModelHandle>& type) {
  type.def_static("from_bytes",
                  [](const nb::bytes& bytes) {
                    const std::string_view view(bytes.c_str(), bytes.size());
                    return new_handle([&] { return model_from_bytes(view); });
                  })
      .def_static("from_file",
                  [](const nb::bytes& path) {
                    return new_handle([name = text_of(path)] { return load_model(name); });
                  })
      .def(
          "to_bytes",
          [](const ModelHandle& self, bool binary) {
            const std::string bytes = with_snapshot(self, binary ? to_ubjson : to_json);
            return nb::bytes(bytes.data(), bytes.size());
          },
          "binary"_a)
      .def("save", [](const ModelHandle& self, const nb::bytes& path) {
        with_snapshot(self,
                      [name = text_of(path)](const Model& model) { save_model(model, name); });
      });
}

void bind_properties(nb::class_<ModelHandle>& type) {
  using Self = const ModelHandle&;
  using Texts = std::vector<std::string>;
  type.def_prop_ro("outputs", [](Self self) { return self.snapshot()->outputs(); })
      .def_prop_ro("rounds", [](Self self) { return self.snapshot()->rounds(); })
      .def_prop_ro("trees", [](Self self) { return self.snapshot()->trees.size(); })
      .def_prop_ro("features", [](Self self) { return self.snapshot()->schema.features; })
      .def_prop_ro("parallel_trees", [](Self self) { return self.snapshot()->parallel_trees; })
      .def_prop_ro("base_score", [](Self self) { return self.snapshot()->base_score; })
      .def_prop_ro("outputs_are_classes",
                   [](Self self) { return self.snapshot()->outputs_are_classes; })
      .def_prop_ro("objective",
                   [](Self self) { return std::string(name_of(self.snapshot()->objective)); })
      .def_prop_ro("objective_group", objective_group)
      .def_prop_ro("missing",
                   [](Self self) { return self.snapshot()->schema.reading.missing.numbers; })
      .def_prop_ro("categories", categories_of)
      .def_prop_ro("attributes", [](Self self) { return attributes_of(*self.snapshot()); })
      .def_prop_rw(
          "feature_names", [](Self self) { return self.snapshot()->schema.names; },
          [](ModelHandle& self, Texts names) { set_feature_names(self.edit(), std::move(names)); })
      .def_prop_rw(
          "feature_types", [](Self self) { return feature_types_of(*self.snapshot()); },
          [](ModelHandle& self, Texts types) { set_feature_types(self.edit(), std::move(types)); })
      .def(
          "set_attribute",
          [](ModelHandle& self, const std::string& name, const std::optional<std::string>& value) {
            set_attribute(self.edit(), name, value);
          },
          "name"_a, "value"_a.none());
}

}  // namespace

void bind_model(nb::module_& module) {
  bind_options(module);
  module.def("write_atomically", write_atomically);
  nb::class_<ModelHandle> type(module, "Model");
  bind_storage(type);
  bind_properties(type);
  type.def(nb::init())
      .def("copy", [](const ModelHandle& self) { return self; })
      .def("slice",
           [](const ModelHandle& self, std::size_t begin, std::size_t end, std::size_t step) {
             return new_handle(
                 [&, model = self.snapshot()] { return slice(*model, begin, end, step); });
           })
      .def("with_one_base_score",
           [](const ModelHandle& self) {
             return new_handle([model = self.snapshot()] { return with_one_base_score(*model); });
           })
      .def("forget_category_names",
           [](ModelHandle& self) {
             for (FeatureInfo& feature : self.edit().schema.info) feature.categories = {};
           })
      .def("importance",
           [](const ModelHandle& self, const std::string& kind) {
             return feature_importance(self.snapshot()->trees, importance_named(kind));
           })
      .def("dump", dump_trees)
      .def("predict", predict, "table"_a, "kind"_a, "begin"_a, "end"_a, "approximate"_a,
           "by_name"_a, "settings"_a, "stay_on_gpu"_a);
}

}  // namespace treering::python
