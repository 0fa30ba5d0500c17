#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/hash.h"
#include "base/text.h"
#include "io/file.h"
#include "model/editing.h"
#include "model/json.h"
#include "model/model_file.h"
#include "model/objective_settings.h"
#include "model/tree_reader.h"
#include "model/ubjson.h"

namespace treering {
namespace {

// The oldest XGBoost whose format has all that we write: category names and a list of base scores.
constexpr std::array kFormatVersion = {3, 1, 0};
constexpr int kInt64Categories = 15;
constexpr std::uint32_t kNoParent = 2'147'483'647;
constexpr std::uint32_t kDeletedFeature = 2'147'483'647;

template <class Get>
Json per_node(const Tree& tree, Get get) {
  Json values = Json::array();
  for (const Node& node : tree.nodes) values.push_back(get(node));
  return values;
}

// Nodes that XGBoost pruned stay in the arrays, so that the other nodes keep their numbers.
void mark_deleted_nodes(Json& tree, std::span<const std::uint32_t> parents) {
  std::size_t deleted = 0;
  for (std::size_t i = 1; i < parents.size(); ++i) {
    if (parents[i] != kNoParent) continue;
    tree["parents"][i] = 0;
    tree["split_indices"][i] = kDeletedFeature;
    tree["default_left"][i] = 1;
    ++deleted;
  }
  tree["tree_param"]["num_deleted"] = std::to_string(deleted);
}

Json tree_json(const Tree& tree, std::size_t id, std::uint32_t features) {
  std::vector<std::uint32_t> parents(tree.nodes.size(), kNoParent);
  std::vector<std::uint32_t> categories;
  std::vector<std::size_t> nodes;
  std::vector<std::size_t> segments;
  std::vector<std::size_t> sizes;
  for (std::uint32_t i = 0; i < tree.nodes.size(); ++i) {
    const Node& node = tree.nodes[i];
    if (!node.is_leaf()) parents[node.left] = parents[node.right] = i;
    if (!node.categorical) continue;
    nodes.push_back(i);
    segments.push_back(categories.size());
    sizes.push_back(node.category_count);
    for (const std::uint32_t code : tree.categories_of(node)) categories.push_back(code);
  }
  const auto child = [](std::uint32_t index) { return index == 0 ? -1 : std::int64_t{index}; };
  Json json = {
      {"base_weights", per_node(tree, [](const Node& node) { return to_finite(node.weight); })},
      {"categories", categories},
      {"categories_nodes", nodes},
      {"categories_segments", segments},
      {"categories_sizes", sizes},
      {"default_left", per_node(tree, [](const Node& node) { return node.default_left ? 1 : 0; })},
      {"id", id},
      {"left_children", per_node(tree, [&](const Node& node) { return child(node.left); })},
      {"loss_changes", per_node(tree, [](const Node& node) { return to_finite(node.gain); })},
      {"parents", parents},
      {"right_children", per_node(tree, [&](const Node& node) { return child(node.right); })},
      {"split_conditions", per_node(tree, [](const Node& node) { return node.value; })},
      {"split_indices", per_node(tree, [](const Node& node) { return node.feature; })},
      {"split_type", per_node(tree, [](const Node& node) { return node.categorical ? 1 : 0; })},
      {"sum_hessian", per_node(tree, [](const Node& node) { return to_finite(node.cover); })},
      {"tree_param",
       {{"num_feature", std::to_string(features)},
        {"num_nodes", std::to_string(tree.nodes.size())},
        {"size_leaf_vector", "1"}}},
  };
  mark_deleted_nodes(json, parents);
  return json;
}

// Names are stored as in Arrow: all their bytes, as signed values, and the offset of each name.
Json encoding_json(const Categories& categories) {
  std::vector<std::int64_t> values;
  if (categories.integers) {
    for (const std::string& name : categories.names)
      values.push_back(parse_as<std::int64_t>(name).value());
    return {{"type", kInt64Categories}, {"values", values}};
  }
  std::vector<std::size_t> offsets(categories.names.empty() ? 0 : 1);
  for (const std::string& name : categories.names) {
    for (const char byte : name) values.push_back(static_cast<std::int8_t>(byte));
    offsets.push_back(values.size());
  }
  return {{"offsets", offsets}, {"values", values}};
}

// Returns the order that XGBoost's binary search expects. Unlike ours, it compares bytes as signed.
std::vector<std::size_t> search_order(const Categories& categories) {
  std::vector<std::size_t> codes(categories.names.size());
  std::iota(codes.begin(), codes.end(), 0);
  if (categories.integers) {
    std::ranges::sort(codes, {}, [&](std::size_t code) {
      return parse_as<std::int64_t>(categories.names[code]).value();
    });
    return codes;
  }
  const auto as_signed = [](char byte) { return static_cast<std::int8_t>(byte); };
  std::ranges::sort(codes, [&](std::size_t a, std::size_t b) {
    return std::ranges::lexicographical_compare(categories.names[a], categories.names[b], {},
                                                as_signed, as_signed);
  });
  return codes;
}

Json categories_json(const Schema& schema) {
  Json encodings = Json::array();
  std::vector<std::size_t> segments;
  std::vector<std::size_t> order;
  const auto named = [](const FeatureInfo& feature) { return !feature.categories.names.empty(); };
  if (std::ranges::any_of(schema.info, named)) {
    segments.push_back(0);
    for (const FeatureInfo& feature : schema.info) {
      encodings.push_back(encoding_json(feature.categories));
      for (const std::size_t code : search_order(feature.categories)) order.push_back(code);
      segments.push_back(order.size());
    }
  }
  return {{"enc", encodings}, {"feature_segments", segments}, {"sorted_idx", order}};
}

// It has only the first tree. The others are added one at a time, since as Json they are large.
Json booster_json(const Model& model) {
  Json trees = Json::array();
  if (!model.trees.empty()) trees.push_back(tree_json(model.trees[0], 0, model.schema.features));
  std::vector<std::uint32_t> outputs(model.trees.size());
  std::ranges::transform(model.trees, outputs.begin(), &Tree::output);
  return {{"name", "gbtree"},
          {"model",
           {{"cats", categories_json(model.schema)},
            {"gbtree_model_param",
             {{"num_parallel_tree", std::to_string(model.parallel_trees)},
              {"num_trees", std::to_string(model.trees.size())}}},
            {"iteration_indptr", model.round_starts},
            {"tree_info", outputs},
            {"trees", std::move(trees)}}}};
}

Json objective_json(const Model& model) {
  Json json = {{"name", name_of(model.objective)}};
  if (is_multiclass(model.objective))
    json["softmax_multiclass_param"]["num_class"] = std::to_string(model.outputs());
  const SettingGroup group = settings_of(model.objective);
  for (const auto& [name, usual] : group.defaults) {
    const auto given = model.objective_settings.find(name);
    json[group.name][name] = given == model.objective_settings.end() ? usual : given->second;
  }
  return json;
}

Json document_with_all_scores(const Model& model) {
  require_trained(model);
  const Json base_score = model.outputs() > 1 ? Json(model.base_score) : Json(model.base_score[0]);
  const bool classes = model.outputs_are_classes || is_multiclass(model.objective);
  return {{"version", kFormatVersion},
          {"learner",
           {{"attributes", attributes_of(model)},
            {"feature_names", model.schema.names},
            {"feature_types", feature_types_of(model)},
            {"gradient_booster", booster_json(model)},
            {"learner_model_param",
             {{"base_score", base_score.dump()},
              {"boost_from_average", "1"},
              {"num_class", std::to_string(classes ? model.outputs() : 0)},
              {"num_feature", std::to_string(model.schema.features)},
              {"num_target", std::to_string(classes ? 1 : model.outputs())}}},
            {"objective", objective_json(model)}}}};
}

// XGBoost before 3.1 reads only one base score. If all are equal, the file has just that one.
// Otherwise it gets a note that makes those releases fail instead of predicting wrongly.
Json document_of(const Model& model) {
  Json document = document_with_all_scores(model);
  Json& learner = document["learner"];
  const std::vector<float>& scores = model.base_score;
  if (std::ranges::adjacent_find(scores, std::not_equal_to{}) == scores.end()) {
    learner["learner_model_param"]["base_score"] = Json(scores[0]).dump();
  } else if (!model.trees.empty()) {
    Json& counts = learner["gradient_booster"]["model"]["trees"][0]["tree_param"];
    counts["num_deleted"].get_ref<std::string&>() += kNeedsNewXgboost;
  }
  return document;
}

Json& trees_in(Json& document) { return document["learner"]["gradient_booster"]["model"]["trees"]; }

std::string text_with_all_trees(Json document, const Model& model) {
  constexpr std::string_view kStart = "\"trees\":[";
  constexpr std::size_t kMostBytesPerNode = 112;  // room that is never written takes no memory
  const Json first = std::exchange(trees_in(document), Json::array());
  // Only this key can be the last match, since quotes within strings are escaped.
  const std::string frame = document.dump();
  const std::size_t place = frame.rfind(kStart) + kStart.size();
  std::size_t nodes = 0;
  for (const Tree& tree : model.trees) nodes += tree.nodes.size() + 4;
  std::string text;
  text.reserve(frame.size() + nodes * kMostBytesPerNode);
  text.append(frame, 0, place);
  for (std::size_t id = 0; id < model.trees.size(); ++id) {
    if (id > 0) text += ',';
    text +=
        id == 0 ? first[0].dump() : tree_json(model.trees[id], id, model.schema.features).dump();
  }
  text.append(frame, place);
  return text;
}

}  // namespace

std::string to_json(const Model& model) {
  const StandardFloatMode mode;
  return text_with_all_trees(document_of(model), model);
}

std::string to_ubjson(const Model& model) {
  const StandardFloatMode mode;
  Json document = document_of(model);
  Json& trees = trees_in(document);
  for (std::size_t id = 1; id < model.trees.size(); ++id)
    trees.push_back(tree_json(model.trees[id], id, model.schema.features));
  return write_ubjson(document);
}

std::string model_digest(const Model& model) {
  const StandardFloatMode mode;
  return sha256_hex(text_with_all_trees(document_with_all_scores(model), model));
}

std::string file_bytes(const Model& model, const std::string& path) {
  return lower_case(path).ends_with(".ubj") ? to_ubjson(model) : to_json(model);
}

void save_model(const Model& model, const std::string& path) {
  const std::string bytes = file_bytes(model, path);
  try {
    check_writable(path);
    write_file(path, bytes);
  } catch (const Error& error) {
    rescue("the model", bytes, path, error);
  }
}

}  // namespace treering
