#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace treering {

// A named value as text, which workers or runs compare and an error can show.
struct Setting {
  std::string name;
  std::string value;

  bool operator==(const Setting&) const = default;
  auto fields() { return std::tie(name, value); }
};

// The first place in which two lists differ, as "name=value" or "nothing" for each.
std::optional<std::pair<std::string, std::string>> first_difference(const std::vector<Setting>& a,
                                                                    const std::vector<Setting>& b);

}  // namespace treering
