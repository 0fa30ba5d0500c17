#include "io/globs.h"

#include <fnmatch.h>

#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace treering {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostAlternatives = 1U << 16;

// a{b,c} as ab and ac, from the innermost braces outwards.
std::vector<std::string> without_braces(const std::string& pattern) {
  std::vector<std::string> done;
  std::vector<std::string> left = {pattern};
  while (!left.empty()) {
    if (done.size() + left.size() > kMostAlternatives)
      refuse("the braces in {} give more than {}", quote(pattern),
             count_of(kMostAlternatives, "name"));
    const std::string text = std::move(left.back());
    left.pop_back();
    std::size_t open = std::string::npos;
    std::size_t at = 0;
    for (; at < text.size() && (text[at] != '}' || open == std::string::npos); ++at) {
      if (text[at] == '{') open = at;
      if (text[at] == '\\') ++at;
    }
    if (at >= text.size()) {
      done.push_back(text);
      continue;
    }
    for (const std::string& one : split(text.substr(open + 1, at - open - 1), ','))
      left.push_back(text.substr(0, open) + one + text.substr(at + 1));
  }
  return done;
}

// Adds what is in `folder` and fits one part of a pattern.
void match_part(const fs::path& folder, const fs::path& part, std::vector<fs::path>& found) {
  std::error_code error;
  if (part.native().find_first_of("*?[\\") == std::string::npos) {
    if (fs::exists(fs::symlink_status(folder / part, error))) found.push_back(folder / part);
  } else {
    for (fs::directory_iterator at(folder.empty() ? "." : folder, error), end; !error && at != end;
         at.increment(error)) {
      const fs::path name = at->path().filename();
      if (is_marker(name) && !is_marker(part)) continue;
      if (::fnmatch(part.c_str(), name.c_str(), 0) == 0) found.push_back(folder / name);
    }
  }
  if (!error || error == std::errc::no_such_file_or_directory ||
      error == std::errc::not_a_directory)
    return;
  refuse("cannot open {}: {}", folder.empty() ? "." : folder.string(), error.message());
}

}  // namespace

bool is_marker(const fs::path& path) {
  const std::string name = path.filename();
  return name.starts_with('.') || name.starts_with('_');
}

std::set<std::string> expand_glob(const std::string& pattern) {
  if (std::error_code ignored; fs::exists(pattern, ignored)) return {pattern};
  std::set<std::string> matches;
  for (const std::string& plain : without_braces(pattern)) {
    if (plain.empty()) continue;
    std::vector<fs::path> paths = {""};
    for (const fs::path& part : fs::path(plain)) {
      for (const fs::path& folder : std::exchange(paths, {})) match_part(folder, part, paths);
    }
    matches.insert(paths.begin(), paths.end());
  }
  return matches;
}

}  // namespace treering
