#include "io/file_list.h"

#include <dirent.h>
#include <fnmatch.h>
#include <glob.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "io/object_list.h"
#include "io/patterns.h"
#include "io/pipes.h"

namespace treering {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxFolderDepth = 16;

bool is_marker(const fs::path& path) { return is_marker_name(path.filename().native()); }

std::vector<std::string> parts_of(std::string_view path) {
  std::vector<std::string> parts = split(path, '/');
  std::erase_if(parts, [](const std::string& part) { return part.empty() || part == "."; });
  return parts;
}

// glob(3) reaches the file system through the functions below, which can be given no context.
thread_local struct {
  std::vector<std::string> parts;  // of the pattern
  bool wants_markers = false;      // in the folder that is open
  std::string error;
} search;

void note_error(const fs::path& folder) {
  const int code = errno;
  if (code != ENOENT && code != ENOTDIR && search.error.empty())
    search.error =
        fmt::format("{}: {}", folder.empty() ? "." : folder.c_str(), system_message(code));
  errno = code;
}

void* open_folder(const char* path) {
  const std::size_t depth = parts_of(path).size();
  const std::string part = depth < search.parts.size() ? search.parts[depth] : "";
  search.wants_markers = is_marker(part.substr(part.starts_with('{') ? 1 : 0));
  DIR* const folder = ::opendir(path);
  if (folder == nullptr) note_error(path);
  return folder;
}

dirent* next_entry(void* folder) {
  while (dirent* const entry = ::readdir(static_cast<DIR*>(folder))) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != ".." && (search.wants_markers || !is_marker(name))) return entry;
  }
  return nullptr;
}

int look_up(const char* path, struct stat* status) {
  const int result = ::lstat(path, status);
  if (result != 0) note_error(fs::path(path).parent_path());
  return result;
}

// Returns the path itself if it exists, or else what glob(3) matches, braces included. A wildcard
// matches a marker only if that part of the pattern starts as one. A folder that cannot be read is
// refused, since its rows would otherwise be left out in silence.
std::set<std::string> expand_glob(const std::string& pattern) {
  if (std::error_code ignored; fs::exists(pattern, ignored)) return {pattern};
  check_braces(pattern);
  search = {.parts = parts_of(pattern)};
  glob_t found{.gl_closedir = [](void* folder) { ::closedir(static_cast<DIR*>(folder)); },
               .gl_readdir = next_entry,
               .gl_opendir = open_folder,
               .gl_lstat = look_up,
               .gl_stat = ::stat};
  const int result =
      ::glob(pattern.c_str(), GLOB_ALTDIRFUNC | GLOB_BRACE | GLOB_NOSORT, nullptr, &found);
  std::set<std::string> matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  ::globfree(&found);
  if (result == GLOB_NOSPACE) throw std::bad_alloc();
  if (!search.error.empty()) refuse("cannot open {}", search.error);
  return matches;
}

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
  } else if (const auto url = ObjectUrl::parse(pattern)) {
    for (const Object& object : match_objects(*url))
      files.push_back({object.url.text(), object.url.text(), object.size, {}, object.version});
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

void require_size(const std::string& name, std::uint64_t listed) {
  std::error_code error;
  const std::uint64_t size = fs::file_size(name, error);
  if (error) {
    refuse("cannot open {}, which the job started with: {}{}", name, error.message(),
           kLeaveUnchanged);
  }
  if (size != listed) {
    refuse("{} has other rows than the job started with: it had {}, and has {}{}", name,
           count_of(listed, "byte"), size, kLeaveUnchanged);
  }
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

FileListing listing_of(const std::string& pattern, const std::vector<DataFile>& files) {
  FileListing listing{pattern};
  for (const DataFile& file : files) {
    listing.names.push_back(file->name());
    listing.sizes.push_back(file->stored_size());
    listing.versions.push_back(file->version());
  }
  return listing;
}

std::vector<DataFile> list_files_again(const FileListing& listing,
                                       const std::optional<std::string>& encoding,
                                       const HeldPipes& held_pipes) {
  if (held_pipes.contains(listing.pattern) || is_pipe(listing.pattern))
    return list_files(listing.pattern, encoding, held_pipes);
  std::vector<DataFile> files;
  for (std::size_t i = 0; i < listing.names.size(); ++i) {
    const std::string& name = listing.names[i];
    TextFile::Stored stored{name, name, listing.sizes.at(i), {}, listing.versions.at(i)};
    if (stored.version.empty()) require_size(name, stored.size);
    files.push_back(std::make_shared<const TextFile>(std::move(stored), encoding));
  }
  return files;
}

std::string absolute_pattern(const std::string& pattern) {
  if (ObjectUrl::parse(pattern)) return pattern;
  std::error_code ignored;
  if (fs::exists(pattern, ignored)) return fs::absolute(pattern, ignored);
  std::string folder;
  for (const char c : fs::current_path(ignored).string()) {
    if (std::string_view("\\*?[{}").find(c) != std::string_view::npos) folder += '\\';
    folder += c;
  }
  return fs::path(folder) / pattern;
}

bool would_list(const std::string& pattern, const std::string& path) {
  if (const auto objects = ObjectUrl::parse(pattern), url = ObjectUrl::parse(path); objects || url)
    return objects && url && would_match(*objects, *url);
  std::error_code ignored;
  if (fs::is_other(path, ignored)) return false;
  const auto resolved = [&](const std::string& name) {
    return fs::weakly_canonical(fs::absolute(name, ignored), ignored);
  };
  const fs::path file = resolved(path);
  if (file == resolved(pattern)) return true;
  const fs::path glob = resolved(absolute_pattern(pattern));
  if (!is_marker(file) && ::fnmatch(glob.c_str(), file.c_str(), FNM_PATHNAME) == 0) return true;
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
