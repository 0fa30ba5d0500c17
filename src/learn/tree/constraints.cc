#include "learn/tree/constraints.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace treering {
namespace {

using Json = nlohmann::json;
using Names = std::span<const std::string>;

constexpr std::string_view kMonotone = "monotone_constraints";
constexpr std::string_view kInteraction = "interaction_constraints";

// Parses JSON, or Python's spelling of it: tuples, single quotes and a trailing comma.
Json parse(std::string_view text) {
  const auto shallow = [](int depth, Json::parse_event_t, Json&) { return depth < 4; };
  Json json = Json::parse(text, shallow, false);
  if (!json.is_discarded() && !json.is_number()) return json;
  std::string plain;
  for (char c : text) {
    if (const std::size_t at = std::string_view("()'").find(c); at != std::string_view::npos)
      c = "[]\""[at];
    if (c == ']' && plain.ends_with(',')) plain.pop_back();
    plain += c;
  }
  const bool bare = plain.find_first_of("[{") == std::string::npos;
  return Json::parse(bare ? "[" + plain + "]" : plain, shallow, false);
}

bool is_direction(const Json& item) { return item == -1 || item == 0 || item == 1; }

bool is_group(const Json& group) {
  return group.is_array() && std::ranges::all_of(group, [](const Json& item) {
           return item.is_string() || item.is_number_unsigned();
         });
}

std::uint32_t find_feature(std::string_view parameter, const Json& item, const Schema& schema) {
  const std::string name = item.is_string() ? item.get<std::string>() : item.dump();
  const auto named = std::ranges::find(schema.names, name);
  if (item.is_string() && named != schema.names.end())
    return static_cast<std::uint32_t>(named - schema.names.begin());
  const auto index = parse_as<std::uint32_t>(name);
  if (index && *index < schema.features) return *index;
  refuse("{} names the feature {}, but the data has {}", parameter, quote(name),
         schema.names.empty() || index ? count_of(schema.features, "feature") + ", numbered from 0"
                                       : quote_list(schema.names));
}

// A string is a position only if no column has it as its name.
std::string name_of(const Json& item, Names columns) {
  std::string text = item.is_string() ? item.get<std::string>() : item.dump();
  if (item.is_string() && std::ranges::count(columns, text) > 0) return text;
  const auto position = parse_as<std::size_t>(text);
  return position && *position < columns.size() ? columns[*position] : text;
}

Json named_directions(const Json& given, Names columns) {
  if (given.is_array() && given.size() > columns.size()) return given;
  Json named = Json::object();
  std::size_t next = 0;
  for (const auto& [key, direction] : given.items())
    named[given.is_array() ? columns[next++] : name_of(key, columns)] = direction;
  return named;
}

Json named_groups(Json groups, Names columns) {
  for (Json& group : groups) {
    for (Json& item : group) {
      if (item.is_string() || item < columns.size()) item = name_of(item, columns);
    }
  }
  return groups;
}

}  // namespace

std::string canonical_constraints(std::string_view name, std::string_view value) {
  const Json json = parse(value);
  if (name == kMonotone) {
    if (!json.is_structured() || !std::ranges::all_of(json, is_direction)) {
      refuse(R"({} is {}, but must give -1, 0 or 1 for features, as in (1,0,-1) or {{"age":1}})",
             name, quote(value));
    }
    return std::ranges::all_of(json, [](const Json& item) { return item == 0; }) ? "" : json.dump();
  }
  // Empty text is XGBoost's default. An empty list instead means that no two features may interact.
  if (trim(value).empty()) return "";
  if (!json.is_array() || !std::ranges::all_of(json, is_group)) {
    refuse(R"({} is {}, but must be lists of features, as in [[0,1],["age","town"]])", name,
           quote(value));
  }
  return json.empty() ? "[[]]" : json.dump();
}

Params with_named_constraints(Params params, Names columns) {
  if (columns.empty()) return params;
  if (std::string& text = params.monotone_constraints; !text.empty())
    text = named_directions(Json::parse(text), columns).dump();
  if (std::string& text = params.interaction_constraints; !text.empty())
    text = named_groups(Json::parse(text), columns).dump();
  return params;
}

Constraints::Constraints(const Params& params, const Schema& schema, const BinLayout& layout)
    : columns_(layout.columns.size()) {
  if (!params.monotone_constraints.empty()) {
    directions_.resize(columns_);
    const Json json = Json::parse(params.monotone_constraints);
    if (json.is_array() && json.size() > schema.features) {
      refuse("{} has {} values, but the data has {}", kMonotone, json.size(),
             count_of(schema.features, "feature"));
    }
    std::uint32_t next = 0;
    for (const auto& [key, direction] : json.items()) {
      const std::uint32_t feature = json.is_array() ? next++ : find_feature(kMonotone, key, schema);
      if (direction != 0 && schema.categorical(feature)) {
        refuse("{} constrains the feature {}, whose categories have no order; make it a number",
               kMonotone,
               schema.names.empty() ? std::to_string(feature) : quote(schema.names[feature]));
      }
      const std::uint32_t column = layout.column_of(feature);
      if (column != BinLayout::kNoColumn) directions_[column] = direction.get<std::int8_t>();
    }
  }
  if (params.interaction_constraints.empty()) return;
  for (const Json& listed : Json::parse(params.interaction_constraints)) {
    std::vector<std::uint32_t>& group = groups_.emplace_back();
    for (const Json& item : listed)
      group.push_back(layout.column_of(find_feature(kInteraction, item, schema)));
    std::erase(group, BinLayout::kNoColumn);
    std::ranges::sort(group);
  }
}

void Constraints::allow_after(std::span<const std::uint32_t> path,
                              std::span<const std::uint8_t> sampled, ColumnMask& allowed) const {
  allowed.assign(columns_, 0);
  const auto allow = [&](std::span<const std::uint32_t> columns) {
    for (const std::uint32_t column : columns)
      allowed[column] = sampled.empty() ? 1 : sampled[column];
  };
  allow(path);
  for (const std::vector<std::uint32_t>& group : groups_) {
    if (std::ranges::all_of(
            path, [&](std::uint32_t column) { return std::ranges::binary_search(group, column); }))
      allow(group);
  }
}

}  // namespace treering
