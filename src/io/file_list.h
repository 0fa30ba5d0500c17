#pragma once

#include <string>
#include <vector>

#include "formats/options.h"
#include "io/text_file.h"

namespace treering {

// The files that a file name, folder, glob or pipe stands for, sorted by name. In folders and
// globs, names that start with '.' or '_' are left out: they are other tools' markers.
std::vector<DataFile> list_files(const std::string& pattern, const DataOptions& options);

// The same, but none for a pipe, which is left unread.
std::vector<std::string> list_file_names(const std::string& pattern);

// Whether `list_files(pattern)` would have the file `path`, if that were written.
bool would_list(const std::string& pattern, const std::string& path);

}  // namespace treering
