#pragma once

// The one table of parameters. It reads them, compares them between workers, and documents them.

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "learn/params/params.h"

namespace treering {

enum class Support : std::uint8_t { kSupported, kNoEffect, kRefused };

struct Parameter {
  std::vector<std::string_view> names;  // its own, then its aliases
  std::string help;                     // in Markdown
  std::function<void(Params&, std::string_view name, std::string_view value)> set;
  std::function<std::string(const Params&)> show;  // empty if workers need not agree on it
  Support support = Support::kSupported;
};

std::span<const Parameter> parameters();

// The text of docs/parameters.md.
std::string document_parameters();

}  // namespace treering
