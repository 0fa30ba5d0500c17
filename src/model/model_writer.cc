

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "model/json.h"
#include "model/model_file.h"

namespace treering {
namespace {

// The oldest XGBoost whose format has all that we write: category names and a list of base scores.
constexpr std::array kFormatVersion = {3, 1, 0};
constexpr int kInt64Categories = 15;
constexpr std::uint32_t kNoParent = 2'147'483'647;

template <class Get>
Json per_node(const Tree& tree, Get get) {
  Json values = Json::array();
  for (const Node& node : tree.nodes) values.push_back(get(node));
  return values;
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
  return {
      {"base_weights", per_node(tree, [](const Node& node) { return node.weight; })},
      {"categories", categories},
      {"categories_nodes", nodes},
      {"categories_segments", segments},
      {"categories_sizes", sizes},
      {"default_left", per_node(tree, [](const Node& node) { return node.default_left ? 1 : 0; })},
      {"id", id},
      {"left_children", per_node(tree, [&](const Node& node) { return child(node.left); })},
      {"loss_changes", per_node(tree, [](const Node& node) { return node.gain; })},
      {"parents", parents},
      {"right_children", per_node(tree, [&](const Node& node) { return child(node.right); })},
      {"split_conditions", per_node(tree, [](const Node& node) { return node.value; })},
      {"split_indices", per_node(tree, [](const Node& node) { return node.feature; })},
      {"split_type", per_node(tree, [](const Node& node) { return node.categorical ? 1 : 0; })},
      {"sum_hessian", per_node(tree, [](const Node& node) { return node.cover; })},
      {"tree_param",
       {{"num_deleted", "0"},
        {"num_feature", std::to_string(features)},
        {"num_nodes", std::to_string(tree.nodes.size())},
        {"size_leaf_vector", "1"}}},
  };
}

// Text is stored as Arrow stores it: all the bytes, signed, and where each name starts.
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

// The order in which XGBoost searches for a name. Unlike ours, it takes bytes as signed.
std::vector<std::size_t> search_order(const Categories& categories) {
  std::vector<std::size_t> codes(categories.names.size());
  std::iota(codes.begin(), codes.end(), 0);
  if (categories.integers) return codes;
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
  if (schema.has_categories()) {
    segments.push_back(0);
    for (const FeatureInfo& feature : schema.info) {
      encodings.push_back(encoding_json(feature.categories));
      for (const std::size_t code : search_order(feature.categories)) order.push_back(code);
      segments.push_back(order.size());
    }
  }
  return {{"enc", encodings}, {"feature_segments", segments}, {"sorted_idx", order}};
}

Json booster_json(const Model& model) {
  Json trees = Json::array();
  std::vector<std::uint32_t> outputs;
  for (const Tree& tree : model.trees) {
    trees.push_back(tree_json(tree, trees.size(), model.schema.features));
    outputs.push_back(tree.output);
  }
  std::vector<std::size_t> round_starts;
  for (std::size_t round = 0; round <= model.rounds(); ++round)
    round_starts.push_back(round * model.outputs());
  return {{"name", "gbtree"},
          {"model",
           {{"cats", categories_json(model.schema)},
            {"gbtree_model_param",
             {{"num_parallel_tree", "1"}, {"num_trees", std::to_string(model.trees.size())}}},
            {"iteration_indptr", round_starts},
            {"tree_info", outputs},
            {"trees", std::move(trees)}}}};
}

}  // namespace

std::string to_json(const Model& model) {
  const Schema& schema = model.schema;
  std::vector<std::string> types;
  if (!schema.names.empty() || schema.has_categories()) {
    for (std::size_t i = 0; i < schema.features; ++i)
      types.emplace_back(schema.categorical(i) ? "c" : "float");
  }
  Json attributes = model.attributes;
  if (!schema.classes.empty()) attributes[kClassesAttribute] = Json(schema.classes).dump();

  const std::string classes = std::to_string(is_multiclass(model.objective) ? model.outputs() : 0);
  Json objective = {{"name", name_of(model.objective)}};
  if (is_multiclass(model.objective)) {
    objective["softmax_multiclass_param"] = {{"num_class", classes}};
  } else {
    objective["reg_loss_param"] = {{"scale_pos_weight", "1"}};
  }
  // XGBoost before 3.1 takes a list for 0.5 without a word, so one score goes as a plain number.
  const Json base_score = model.outputs() == 1 ? Json(model.base_score[0]) : Json(model.base_score);
  const Json document = {{"version", kFormatVersion},
                         {"learner",
                          {{"attributes", attributes},
                           {"feature_names", schema.names},
                           {"feature_types", types},
                           {"gradient_booster", booster_json(model)},
                           {"learner_model_param",
                            {{"base_score", base_score.dump()},
                             {"boost_from_average", "1"},
                             {"num_class", classes},
                             {"num_feature", std::to_string(schema.features)},
                             {"num_target", "1"}}},
                           {"objective", objective}}}};
  return document.dump();
}

}  // namespace treering
