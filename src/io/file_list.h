#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/text_file.h"

namespace treering {

// A pipe can be read only once, so a launcher copies it for its workers. This maps the name of each
// such pipe to the path of its copy.
using HeldPipes = std::map<std::string, std::string>;

// The files that a file name, folder, glob or pipe stands for, sorted by name. In folders and
// globs, names that start with '.' or '_' are left out: they are other tools' marker files.
std::vector<DataFile> list_files(const std::string& pattern,
                                 const std::optional<std::string>& encoding = {},
                                 const HeldPipes& held_pipes = {});

// The names of those files. A pipe has none, and is left unread.
std::vector<std::string> list_file_names(const std::string& pattern);

// A pattern for the same files from any working directory, even if this one's name has wildcards.
std::string absolute_pattern(const std::string& pattern);

// Whether `list_files(pattern)` would include the file `path`, once that has been written.
bool would_list(const std::string& pattern, const std::string& path);

// Refuses an output that is, or would be read as part of, one of these files, folders or globs.
void check_apart(const std::string& output, const std::vector<std::string>& paths);

}  // namespace treering
