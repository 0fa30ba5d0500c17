#pragma once

// Checked access to the fields of a model file.

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "model/json.h"

namespace treering {

inline void require(bool sound, std::string_view problem) {
  if (!sound) refuse("{}", problem);
}

template <class T>
T element_of(const Json& json, const char* key) {
  if constexpr (std::is_integral_v<T>) {
    if (json.is_boolean()) return json.get<bool>() ? 1 : 0;
    if (!json.is_number_integer() || !std::in_range<T>(json.get<std::int64_t>()))
      refuse("its {} has a value that is out of range", key);
    return static_cast<T>(json.get<std::int64_t>());
  } else if constexpr (std::is_floating_point_v<T>) {
    // `parse_json` has put quotes around XGBoost's bare NaN and Infinity.
    if (!json.is_string()) return json.get<T>();
    const auto number = parse_as<T>(json.get_ref<const std::string&>());
    if (!number) refuse("its {} has text in place of a number", key);
    return *number;
  } else {
    return json.get<T>();
  }
}

// Returns an empty list if the key is absent.
template <class T>
std::vector<T> list_at(const Json& object, const char* key) {
  if (!object.contains(key)) return {};
  const Json& list = object.at(key);
  if (!list.is_array()) refuse("its {} is not a list", key);
  std::vector<T> values;
  values.reserve(list.size());
  for (const Json& element : list) values.push_back(element_of<T>(element, key));
  return values;
}

// XGBoost writes its counts as strings.
inline std::uint32_t count_at(const Json& object, const char* key, std::uint32_t otherwise) {
  if (!object.contains(key)) return otherwise;
  const auto number = parse_as<std::uint32_t>(object.at(key).get_ref<const std::string&>());
  if (!number) refuse("its {} is not a count", key);
  return *number;
}

}  // namespace treering
