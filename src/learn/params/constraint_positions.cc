#include "learn/params/constraint_positions.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace treering {
namespace {

using Json = nlohmann::json;
using Names = std::span<const std::string>;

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

Params with_named_constraints(Params params, Names columns) {
  if (columns.empty()) return params;
  if (std::string& text = params.monotone_constraints; !text.empty())
    text = named_directions(Json::parse(text), columns).dump();
  if (std::string& text = params.interaction_constraints; !text.empty())
    text = named_groups(Json::parse(text), columns).dump();
  return params;
}

}  // namespace treering
