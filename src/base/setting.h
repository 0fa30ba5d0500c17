#pragma once

#include <string>
#include <tuple>

namespace treering {

// A named value as text, which workers or runs compare and an error can show.
struct Setting {
  std::string name;
  std::string value;

  bool operator==(const Setting&) const = default;
  auto fields() { return std::tie(name, value); }
};

}  // namespace treering
