#pragma once

// Functions that make the common kinds of row in the table of parameters.

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "base/number_in_range.h"
#include "base/text.h"
#include "learn/params/parameter.h"

namespace treering::parameter {

using Text = std::string_view;
using Names = std::vector<Text>;

inline std::size_t choice(Text name, Text value, std::span<const Text> supported) {
  const auto found = std::ranges::find(supported, value);
  if (found != supported.end()) return static_cast<std::size_t>(found - supported.begin());
  if (const Text near = nearest_word(value, supported); !near.empty() && supported.size() > 4)
    refuse("{}={} is not supported; did you mean {}?", name, printable(value), near);
  refuse("{}={} is not supported; use {}", name, printable(value), fmt::join(supported, " or "));
}

inline bool boolean(Text name, Text value) {
  return choice(name, lower_case(std::string(value)), Names{"0", "1", "false", "true"}) % 2 == 1;
}

// Reads one number, or a list of numbers that may be in round or square brackets.
inline std::vector<float> numbers(Text name, Text value, float lowest, float highest) {
  Text inner = trim(value);
  if (inner.size() > 1 && (inner[0] == '[' || inner[0] == '('))
    inner = trim(inner.substr(1, inner.size() - 2));
  if (inner.ends_with(',')) inner.remove_suffix(1);
  std::vector<float> found;
  for (const std::string& part : split(inner, ','))
    found.push_back(number_in_range(name, trim(part), lowest, highest));
  if (found.empty() || found.size() > kMaxClasses)
    refuse("{} must have 1 to {} numbers", name, kMaxClasses);
  return found;
}

template <class T>
Parameter ranged(Names names, T Params::* member, std::string help,
                 std::type_identity_t<T> lowest = 0,
                 std::type_identity_t<T> highest = std::numeric_limits<T>::max()) {
  return {std::move(names), std::move(help),
          [=](Params& params, Text name, Text value) {
            params.*member = number_in_range(name, value, lowest, highest);
          },
          [=](const Params& params) { return fmt::format("{}", params.*member); }};
}

inline Parameter positive(Text own_name, float Params::* member, std::string help,
                          float highest = std::numeric_limits<float>::max()) {
  Parameter row = ranged({own_name}, member, std::move(help));
  row.set = [=](Params& params, Text name, Text value) {
    const float given = parse_as<float>(value).value_or(0);
    if (!(given > 0) || given > highest) {
      refuse("{} is {}, but must be a number above 0{}", name, quote(value),
             highest == 1 ? " and at most 1" : "");
    }
    params.*member = given;
  };
  return row;
}

inline Parameter flag(Text own_name, bool Params::* member, std::string help) {
  return {{own_name},
          std::move(help),
          [=](Params& params, Text name, Text value) { params.*member = boolean(name, value); },
          [=](const Params& params) { return params.*member ? "1" : "0"; }};
}

template <class Enum>
Parameter one_of(Text own_name, Enum Params::* member, const Names& values, Text help = "") {
  return {{own_name},
          fmt::format("`{}`{}", fmt::join(values, "`, `"), help),
          [=](Params& params, Text name, Text value) {
            params.*member = static_cast<Enum>(choice(name, value, values));
          },
          [=](const Params& params) {
            return std::string(values[static_cast<std::size_t>(params.*member)]);
          }};
}

// A parameter that is accepted only with the values that describe what training always does.
inline Parameter only(Text own_name, const Names& values) {
  return {{own_name},
          fmt::format("only `{}`", fmt::join(values, "` or `")),
          [values](Params& /*params*/, Text name, Text value) {
            choice(name, lower_case(std::string(value)), values);
          },
          {},
          Support::kRefused};
}

inline Parameter no_effect(Names names, std::string why) {
  return {std::move(names), std::move(why), [](Params&, Text, Text) {}, {}, Support::kNoEffect};
}

inline Parameter refused(Names names, const std::string& why) {
  return {std::move(names),
          why,
          [why](Params&, Text name, Text) {
            refuse("{} is not supported: {}; leave it out", name, why);
          },
          {},
          Support::kRefused};
}

}  // namespace treering::parameter
