#pragma once

#include <fmt/format.h>

#include <limits>

#include "base/error.h"
#include "base/text.h"

namespace treering {

// The value that a user gave for `name`, or a refusal that states the range.
template <class T>
T number_in_range(std::string_view name, std::string_view value, T lowest, T highest) {
  const auto parsed = parse_as<T>(value);
  if (parsed && *parsed >= lowest && *parsed <= highest) return *parsed;
  const char* const kind = std::is_integral_v<T> ? "a whole number" : "a number";
  if (std::is_signed_v<T> && lowest == std::numeric_limits<T>::lowest())
    refuse("{} is {}, but must be {}", name, quote(value), kind);
  refuse("{} is {}, but must be {} from {} {}", name, quote(value), kind, lowest,
         highest == std::numeric_limits<T>::max() ? "up" : fmt::format("to {}", highest));
}

}  // namespace treering
