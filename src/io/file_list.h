#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "io/text_file.h"

namespace treering {

// A pipe can be read only once, so a launcher copies it for its workers. This maps the name of each
// such pipe to the path of its copy.
using HeldPipes = std::map<std::string, std::string>;

// The files that a file name, folder, glob or pipe stands for, sorted by name. In folders and
// globs, names that start with '.' or '_' are left out: they are other tools' marker files. The
// pattern may be a URL, and the names of objects are their URLs.
std::vector<DataFile> list_files(const std::string& pattern,
                                 const std::optional<std::string>& encoding = {},
                                 const HeldPipes& held_pipes = {});

// What a pattern stood for at one moment.
struct FileListing {
  std::string pattern;
  std::vector<std::string> names;
  std::vector<std::uint64_t> sizes;
  std::vector<std::string> versions;  // empty strings for local files

  auto fields() { return std::tie(pattern, names, sizes, versions); }
};

FileListing listing_of(const std::string& pattern, const std::vector<DataFile>& files);

// Like `list_files`, but leaves out files that have appeared since the job made that listing.
// Refuses a file that is gone or has another size. An object that has changed is refused when
// it is read.
std::vector<DataFile> list_files_again(const FileListing& listing,
                                       const std::optional<std::string>& encoding,
                                       const HeldPipes& held_pipes);

// A pattern for the same files from any working directory, even if this one's name has wildcards.
std::string absolute_pattern(const std::string& pattern);

// Whether `list_files(pattern)` would include the file `path`, once that has been written.
bool would_list(const std::string& pattern, const std::string& path);

// Refuses an output that is, or would be read as part of, one of these files, folders or globs.
void check_apart(const std::string& output, const std::vector<std::string>& paths);

}  // namespace treering
