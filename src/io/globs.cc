#include "io/globs.h"

#include <dirent.h>
#include <glob.h>
#include <sys/stat.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace treering {
namespace {

namespace fs = std::filesystem;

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

// glob(3) has no limit of its own, and each pair of braces multiplies its work.
void check_braces(const std::string& pattern) {
  constexpr std::size_t kMostAlternatives = 1U << 16;
  std::size_t alternatives = 1;
  for (const std::string& part : split(pattern, '{')) {
    alternatives *= static_cast<std::size_t>(std::ranges::count(part, ',')) + 1;
    if (alternatives > kMostAlternatives)
      refuse("the braces in {} give more than {}", quote(pattern),
             count_of(kMostAlternatives, "name"));
  }
}

}  // namespace

bool is_marker(const fs::path& path) {
  const std::string name = path.filename();
  return name.starts_with('.') || name.starts_with('_');
}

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

}  // namespace treering
