#include "io/file_list.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "io/globs.h"
#include "io/pipes.h"

namespace treering {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxFolderDepth = 16;

void collect(const fs::path& path, int depth, std::vector<TextFile::Stored>& files) {
  if (fs::is_regular_file(path)) return files.push_back({path, path, fs::file_size(path)});
  if (!fs::exists(path)) refuse("cannot open {}: it is a link to nothing", path.string());
  if (!fs::is_directory(path)) {
    refuse("{} is not a regular file; give a file, a folder, or a pipe by itself", path.string());
  }
  if (depth > kMaxFolderDepth) refuse("{} lies too many folders deep", path.string());
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    if (!is_marker(entry.path())) collect(entry.path(), depth + 1, files);
  }
}

std::vector<TextFile::Stored> find_stored(const std::string& pattern, const HeldPipes& held_pipes) {
  std::vector<TextFile::Stored> files;
  if (const auto held = held_pipes.find(pattern); held != held_pipes.end()) {
    files.push_back({pattern, held->second, fs::file_size(held->second)});
  } else if (is_pipe(pattern)) {
    Descriptor copy = copy_pipe(pattern);
    const std::string path = fmt::format("/proc/self/fd/{}", copy.get());
    files.push_back({pattern, path, fs::file_size(path), std::move(copy)});
  } else {
    const std::set<std::string> paths = expand_glob(pattern);
    if (paths.empty()) refuse("cannot open {}: no file or folder has that name", pattern);
    for (const std::string& path : paths) collect(path, 0, files);
  }
  if (pattern == "-") files[0].name = "standard input";
  std::ranges::sort(files, {}, &TextFile::Stored::name);
  return files;
}

}  // namespace

std::vector<DataFile> list_files(const std::string& pattern,
                                 const std::optional<std::string>& encoding,
                                 const HeldPipes& held_pipes) {
  std::vector<DataFile> files;
  try {
    for (TextFile::Stored& stored : find_stored(pattern, held_pipes))
      files.push_back(std::make_shared<const TextFile>(std::move(stored), encoding));
  } catch (const fs::filesystem_error& error) {
    refuse("cannot open {}: {}", error.path1().string(), error.code().message());
  }
  return files;
}

std::vector<std::string> list_file_names(const std::string& pattern) {
  std::vector<std::string> names;
  if (is_pipe(pattern)) return names;
  for (const DataFile& file : list_files(pattern)) names.push_back(file->name());
  return names;
}

bool would_list(const std::string& pattern, const std::string& path) {
  std::error_code ignored;
  if (fs::is_other(path, ignored)) return false;
  const auto resolved = [&](const std::string& name) {
    return fs::weakly_canonical(fs::absolute(name, ignored), ignored);
  };
  const fs::path file = resolved(path);
  if (file == resolved(pattern)) return true;
  if (!is_marker(file) && ::fnmatch(resolved(pattern).c_str(), file.c_str(), FNM_PATHNAME) == 0)
    return true;
  return std::ranges::any_of(expand_glob(pattern), [&](const std::string& match) {
    // A path that leads out of the match starts with "..", which counts as a marker.
    const fs::path below = file.lexically_relative(resolved(match));
    return below == "." || (!below.empty() && std::ranges::none_of(below, is_marker));
  });
}

void check_apart(const std::string& output, const std::vector<std::string>& paths) {
  for (const std::string& pattern : paths) {
    if (!would_list(pattern, output)) continue;
    refuse("{} would overwrite or become part of {}; choose another place for it", output, pattern);
  }
}

}  // namespace treering
