#pragma once

// What the globs of files and of objects have in common.

#include <string>
#include <string_view>

namespace treering {

// Whether a name starts with '.' or '_', as do other tools' marker files, such as _SUCCESS.
inline bool is_marker_name(std::string_view name) {
  return name.starts_with('.') || name.starts_with('_');
}

// Refuses braces that give too many names. Each pair of them multiplies the work.
void check_braces(const std::string& pattern);

}  // namespace treering
