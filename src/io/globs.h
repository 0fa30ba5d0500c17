#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace treering {

// Whether its name starts with '.' or '_', as do those of other tools' markers.
bool is_marker(const std::filesystem::path& path);

// The path itself if it exists, or else what a shell would match. A wildcard takes markers only in
// a part that starts as one. Unlike glob(3), it refuses a folder that it cannot look into, as rows
// must not go missing with it.
std::set<std::string> expand_glob(const std::string& pattern);

}  // namespace treering
