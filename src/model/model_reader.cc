#include <algorithm>
#include <limits>

#include "base/float_mode.h"
#include "io/file.h"
#include "model/editing.h"
#include "model/json_fields.h"
#include "model/model_file.h"
#include "model/objective_settings.h"
#include "model/tree_reader.h"
#include "model/tree_walk.h"
#include "model/ubjson.h"

namespace treering {
namespace {

constexpr std::uint32_t kMaxOutputs = 1U << 20;
// Per-feature memory is allocated for at most this many features, unless the file lists them all.
constexpr std::uint32_t kMaxUnlistedFeatures = 1U << 20;
constexpr std::string_view kNextStep =
    "next: give a whole JSON or UBJSON tree model that treering or XGBoost saved";

// Returns the index of the quote that closes the string starting at `at`.
std::size_t end_of_string(std::string_view text, std::size_t at) {
  for (++at; at < text.size() && text[at] != '"'; ++at) {
    if (text[at] == '\\') ++at;
  }
  return at;
}

// XGBoost writes NaN and Infinity as bare words, which JSON does not allow, so this quotes them.
Json parse_json(std::string_view text) {
  std::string repaired;
  std::size_t copied = 0;
  std::ptrdiff_t depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      at = end_of_string(text, at);
    } else if (c == '[' || c == '{') {
      if (std::cmp_greater(++depth, kMaxNesting)) refuse("it nests more than {} deep", kMaxNesting);
    } else if (c == ']' || c == '}') {
      --depth;
    } else if (c == 'N' || c == 'I') {
      const std::string_view word = c == 'N' ? "NaN" : "Infinity";
      if (!text.substr(at).starts_with(word)) continue;
      const std::size_t start = at > copied && text[at - 1] == '-' ? at - 1 : at;
      const std::size_t end = at + word.size();
      repaired += text.substr(copied, start - copied);
      repaired += fmt::format("\"{}\"", text.substr(start, end - start));
      copied = end;
      at = end - 1;
    }
  }
  if (copied > 0) text = repaired += text.substr(copied);
  return Json::parse(text);
}

Categories read_integer_categories(const Json& json) {
  // UBJSON has no unsigned types of these widths, so their larger values arrive as negative ones.
  constexpr int kUnsigned16 = 12;
  constexpr int kUnsigned32 = 14;
  const int type = element_of<int>(json.at("type"), "category type");
  Categories categories{.integers = true};
  for (std::int64_t value : list_at<std::int64_t>(json, "values")) {
    if (type == kUnsigned16) value = static_cast<std::uint16_t>(value);
    if (type == kUnsigned32) value = static_cast<std::uint32_t>(value);
    categories.names.push_back(std::to_string(value));
  }
  return categories;
}

Categories read_categories(const Json& json) {
  if (!json.contains("offsets")) return read_integer_categories(json);
  const auto bytes = list_at<std::int16_t>(json, "values");
  const auto offsets = list_at<std::size_t>(json, "offsets");
  Categories categories;
  for (std::size_t i = 1; i < offsets.size(); ++i) {
    require(offsets[i - 1] <= offsets[i] && offsets[i] <= bytes.size(),
            "a category's name is out of range");
    std::string& name = categories.names.emplace_back();
    for (std::size_t at = offsets[i - 1]; at < offsets[i]; ++at)
      name += static_cast<char>(bytes[at]);
  }
  return categories;
}

void read_encodings(const Json& forest, Schema& schema) {
  if (!forest.contains("cats") || forest.at("cats").at("enc").empty()) return;
  const Json& encodings = forest.at("cats").at("enc");
  require(encodings.size() == schema.features, "its categories do not match num_feature");
  schema.info.resize(schema.features);
  for (std::size_t i = 0; i < schema.features; ++i) {
    FeatureInfo& feature = schema.info[i];
    feature.categories = read_categories(encodings.at(i));
    feature.categorical = feature.categorical || !feature.categories.names.empty();
  }
}

// This runs after the trees are read: in a file without types, only they show what is categorical.
void read_features(const Json& learner, const Json& forest, Model& model) {
  Schema& schema = model.schema;
  set_feature_names(model, list_at<std::string>(learner, "feature_names"));
  set_feature_types(model, list_at<std::string>(learner, "feature_types"));
  read_encodings(forest, schema);
  const bool listed = !schema.names.empty() || !schema.info.empty();
  for_each_split(model.trees, [&](const Node& node) {
    if (!node.categorical) return;
    require(listed || schema.features <= kMaxUnlistedFeatures,
            "its num_feature is too large for categorical splits without feature_types");
    schema.info.resize(schema.features);
    schema.info[node.feature].categorical = true;
  });
  for_each_split(model.trees, [&](const Node& node) {
    require(node.categorical == schema.categorical(node.feature),
            "a categorical feature is split by value");
  });
}

void read_objective(const Json& json, Model& model) {
  const auto name = json.at("name").get<std::string>();
  const auto* const found = std::ranges::find(kObjectiveNames, name);
  if (found == kObjectiveNames.end()) refuse("its objective {} is not supported", quote(name));
  model.objective = static_cast<Objective>(found - kObjectiveNames.begin());
  const SettingGroup group = settings_of(model.objective);
  if (!json.contains(group.name)) return;
  for (const auto& [setting, usual] : group.defaults) {
    std::string value = json.at(group.name).value(setting, usual);
    if (value != usual) model.objective_settings[setting] = std::move(value);
  }
}

void read_outputs(const Json& params, bool has_trees, Model& model) {
  const std::uint32_t classes = count_at(params, "num_class", 0);
  const std::uint32_t targets = count_at(params, "num_target", 1);
  require(classes <= kMaxClasses && (classes > 0 || !is_multiclass(model.objective)),
          "its num_class is out of range");
  // A large count needs trees to back it up, and no quantiles, since sorting those is quadratic.
  const bool may_be_many = has_trees && model.objective != Objective::kQuantile;
  require(targets > 0 && targets <= (may_be_many ? kMaxOutputs : kMaxClasses) &&
              (targets == 1 || (classes <= 1 && !is_multiclass(model.objective))),
          "its num_target is out of range");
  model.outputs_are_classes = classes > 0 && targets == 1;
  const std::size_t outputs = std::max(classes, targets);

  const Json json = parse_json(params.at("base_score").get_ref<const std::string&>());
  auto scores = json.is_array() ? json.get<std::vector<float>>() : std::vector{json.get<float>()};
  if (scores.size() == 1) scores.resize(outputs, scores[0]);
  require(scores.size() == outputs, "its base_score does not match its outputs");
  for (float& score : scores) {
    // XGBoost saves 0 or 1 when all labels are equal, and clamps the score when it predicts.
    if (link_of(model.objective) == LinkFunction::kSigmoid && (score == 0 || score == 1))
      score = std::clamp(score, 1e-6F, 1 - 1e-6F);
    if (link_of(model.objective) == LinkFunction::kExp && score == 0)
      score = std::numeric_limits<float>::min();
    require(suits(model.objective, score), "its base_score does not suit its objective");
  }
  model.base_score = std::move(scores);
}

// Before XGBoost 2.0, a file does not say where its rounds start.
std::vector<std::size_t> read_round_starts(const Json& forest, const Model& model) {
  const std::size_t trees = forest.at("trees").size();
  auto starts = list_at<std::size_t>(forest, "iteration_indptr");
  if (starts.empty()) {
    for (std::size_t at = 0; at <= trees; at += model.outputs() * model.parallel_trees)
      starts.push_back(at);
  }
  require(starts.front() == 0 && starts.back() == trees && std::ranges::is_sorted(starts),
          "its rounds do not match its trees");
  return starts;
}

// A tree with vector leaves is copied for each output, so this bounds the memory for its
// categories.
void limit_copied_categories(const Json& trees, std::size_t file_size) {
  std::size_t spare = std::max<std::size_t>(1U << 24, 64 * file_size);
  for (const Json& tree : trees) {
    const std::size_t codes = tree.contains("categories") ? tree.at("categories").size() : 0;
    const std::size_t copies = std::max(count_at(tree.at("tree_param"), "size_leaf_vector", 1), 1U);
    require(codes <= spare / copies, "its trees list too many categories for their outputs");
    spare -= codes * copies;
  }
}

// `scales` holds each tree's weight after dropout (DART), and is empty for other models.
void read_trees(const Json& forest, std::vector<float> scales, Model& model) {
  const Json& trees = forest.at("trees");
  const Json& params = forest.at("gbtree_model_param");
  const auto outputs = list_at<std::uint32_t>(forest, "tree_info");
  require(trees.is_array() && outputs.size() == trees.size() && scales.size() <= trees.size() &&
              count_at(params, "num_trees", 0) == trees.size(),
          "its lists of trees differ in length");
  scales.resize(trees.size(), 1);
  model.parallel_trees = count_at(params, "num_parallel_tree", 1);
  require(model.parallel_trees > 0 && model.parallel_trees <= kMaxOutputs,
          "its num_parallel_tree is out of range");
  const std::vector<std::size_t> starts = read_round_starts(forest, model);
  for (std::size_t round = 1; round < starts.size(); ++round) {
    std::vector<Tree> added;
    for (std::size_t i = starts[round - 1]; i < starts[round]; ++i) {
      std::ranges::move(read_tree(trees[i], model, outputs[i], scales[i]),
                        std::back_inserter(added));
    }
    require(added.size() >= model.outputs(),
            "a round has fewer trees than num_class or num_target calls for");
    std::ranges::stable_sort(added, {}, &Tree::output);
    model.add_round(added);
  }
}

// This error has its own advice, since the file is not damaged.
class GarbledNames : public InputError {
 public:
  using InputError::InputError;
};

// XGBoost 3.1 to 3.3 measure the names of pandas categories in characters but store bytes, and drop
// the bytes beyond that length. Non-ASCII names are therefore cut in the wrong places. Names from
// Polars or Arrow are intact, but the file does not say where they came from.
void check_category_names(const Json& document, const Model& model) {
  // Our files also give 3.1 as their version, but only XGBoost writes a capital E in its base
  // score.
  const Json& score = document.at("learner").at("learner_model_param").at("base_score");
  if (score.get_ref<const std::string&>().find('E') == std::string::npos) return;
  const bool has_fault = list_at<int>(document, "version") < std::vector{3, 4};
  const auto is_ascii = [](const std::string& name) {
    return std::ranges::all_of(name, [](unsigned char c) { return c < 0x80; });
  };
  std::vector<bool> checked(model.schema.info.size());
  for_each_split(model.trees, [&](const Node& node) {
    if (!node.categorical || checked[node.feature]) return;
    checked[node.feature] = true;
    const std::vector<std::string>& names = model.schema.info[node.feature].categories.names;
    // A later release keeps broken names when it saves such a model again.
    if (has_fault ? std::ranges::all_of(names, is_ascii) : std::ranges::all_of(names, is_utf8))
      return;
    fail<GarbledNames>(
        "the categories of {} are not all ASCII, and XGBoost 3.1 to 3.3 garble such names from "
        "pandas\n  next: train the model again, here or in XGBoost 3.4 or later; or, only if it "
        "was trained on Polars or Arrow tables, load it in XGBoost 3.4 and save it again",
        quote(model.schema.name_of(node.feature)));
  });
}

Model read_model(const Json& document, std::size_t file_size) {
  require(document.contains("learner"), "it has no \"learner\", as a dump has none");
  const Json& learner = document.at("learner");
  const Json& booster = learner.at("gradient_booster");
  const auto kind = booster.at("name").get<std::string>();
  if (kind != "gbtree" && kind != "dart") refuse("its booster {} is not supported", quote(kind));
  const Json& forest = (kind == "dart" ? booster.at("gbtree") : booster).at("model");
  const Json& params = learner.at("learner_model_param");

  Model model{.schema = {.features = count_at(params, "num_feature", 0)}};
  require(model.schema.features > 0 && model.schema.features <= kMaxFeatures,
          "its num_feature is out of range");
  read_objective(learner.at("objective"), model);
  read_outputs(params, !forest.at("trees").empty(), model);
  limit_copied_categories(forest.at("trees"), file_size);
  read_trees(forest, list_at<float>(kind == "dart" ? booster : forest, "weight_drop"), model);
  read_features(learner, forest, model);
  for (const auto& [name, value] : learner.at("attributes").get_ref<const Json::object_t&>())
    set_attribute(model, name, value.get<std::string>());
  find_possible_times(model);
  check_category_names(document, model);
  return model;
}

Model parse_model(std::string_view bytes) {
  const StandardFloatMode mode;
  try {
    return read_model(is_ubjson(bytes) ? read_ubjson(bytes) : parse_json(bytes), bytes.size());
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    refuse("{}", printable(what.substr(what.find("] ") + 2, 200)));
  }
}

Model read_either(std::string_view bytes, std::string_view subject) {
  try {
    require(!bytes.empty(), "it is empty");
    require(!bytes.starts_with('\x80'), "it looks like a pickle; save it with save_model instead");
    require(bytes.substr(0, 64).find('\0') == std::string_view::npos || is_ubjson(bytes),
            "it is neither JSON nor UBJSON; if it is in XGBoost's old binary format, load it in "
            "XGBoost 3.0 or older and save it as .json");
    return parse_model(bytes);
  } catch (const GarbledNames& error) {
    refuse("cannot use {}: {}", subject, error.what());
  } catch (const InputError& error) {
    refuse("cannot use {}: {}\n  {}", subject, error.what(), kNextStep);
  }
}

}  // namespace

Model model_from_bytes(std::string_view bytes) { return read_either(bytes, "the model"); }

Model load_model(const std::string& path) {
  return read_either(read_file(path, kMaxModelBytes), "the model " + path);
}

}  // namespace treering
