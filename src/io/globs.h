#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace treering {

// Whether its name starts with '.' or '_', as do other tools' marker files, such as _SUCCESS.
bool is_marker(const std::filesystem::path& path);

// Returns the path itself if it exists, or else what glob(3) matches, braces included. A wildcard
// matches a marker only if that part of the pattern starts as one. A folder that cannot be read is
// refused, since its rows would otherwise be left out in silence.
std::set<std::string> expand_glob(const std::string& pattern);

}  // namespace treering
