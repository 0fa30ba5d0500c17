#include "io/object_list.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "io/patterns.h"

namespace treering {
namespace {

using Parts = std::vector<std::string>;
using Found = std::map<std::string, StoreEntry>;  // by key

// With more matching subfolders than this, one listing of their parent takes fewer requests.
constexpr std::size_t kMostListings = 16;

Parts parts_of(const std::string& key) { return key.empty() ? Parts() : split(key, '/'); }

bool has_wildcard(const std::string& part) {
  return part.find_first_of("*?[\\") != std::string::npos;
}

// Returns the alternatives of the first pair of braces, each in its place. Empty if there is none.
std::vector<std::string> expand_first_braces(const std::string& pattern) {
  std::vector<std::size_t> cuts;
  int depth = 0;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const char c = pattern[i];
    if (c == '\\') ++i;
    if (c == '{') ++depth;
    if ((c == '{' || c == ',') && depth == 1) cuts.push_back(i);
    if (c != '}' || depth == 0) continue;
    if (--depth > 0) continue;
    cuts.push_back(i);
    std::vector<std::string> expanded(cuts.size() - 1, pattern.substr(0, cuts[0]));
    for (std::size_t k = 0; k < expanded.size(); ++k)
      expanded[k] += pattern.substr(cuts[k] + 1, cuts[k + 1] - cuts[k] - 1) + pattern.substr(i + 1);
    return expanded;
  }
  return {};
}

std::vector<std::string> expand_braces(const std::string& pattern) {
  check_braces(pattern);
  std::vector<std::string> done;
  for (std::vector<std::string> left = {pattern}; !left.empty();) {
    std::string next = std::move(left.back());
    left.pop_back();
    const std::vector<std::string> expanded = expand_first_braces(next);
    left.insert(left.end(), expanded.begin(), expanded.end());
    if (expanded.empty()) done.push_back(std::move(next));
  }
  return done;
}

bool matches_part(const std::string& pattern, const std::string& name) {
  return pattern == name || ((is_marker_name(pattern) || !is_marker_name(name)) &&
                             ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0);
}

// Whether the glob matches the key, or a folder above it. Hadoop marks a folder with an empty
// object whose name ends in _$folder$.
bool matches(const Parts& glob, const std::string& key) {
  const Parts parts = parts_of(key);
  if (parts.size() < glob.size() || key.ends_with("_$folder$")) return false;
  return std::ranges::equal(glob, std::span(parts).first(glob.size()), matches_part) &&
         std::ranges::none_of(std::span(parts).subspan(glob.size()), is_marker_name);
}

void add_matches(const Parts& glob, std::span<const StoreEntry> entries, Found& found) {
  for (const StoreEntry& entry : entries) {
    if (entry.kind == StoreEntry::Kind::kObject && matches(glob, entry.key))
      found[entry.key] = entry;
  }
}

std::vector<StoreEntry> entries_of(const Found& found) {
  std::vector<StoreEntry> entries;
  entries.reserve(found.size());
  for (const auto& [key, entry] : found) entries.push_back(entry);
  return entries;
}

// Only the subfolders that match the first wildcard are listed to their depths.
void match_glob(const ObjectUrl& url, const Parts& glob, Found& found) {
  const auto wild = std::ranges::find_if(glob, has_wildcard);
  const ObjectUrl parent = url.with_key(fmt::to_string(fmt::join(glob.begin(), wild, "/")));
  std::vector<StoreEntry> top = list_folder(parent, false);
  add_matches(glob, top, found);
  const Parts start(glob.begin(), wild + 1);
  std::erase_if(top, [&](const StoreEntry& entry) {
    return entry.kind != StoreEntry::Kind::kFolder || !matches(start, entry.key);
  });
  if (top.size() > kMostListings) return add_matches(glob, list_folder(parent, true), found);
  for (const StoreEntry& folder : top)
    add_matches(glob, list_folder(url.with_key(folder.key), true), found);
}

// Credentials that allow one folder may be denied the object of the same name. And a listing says
// more about a denial than a request for an object's status does. An empty object may mark a
// folder.
std::optional<Object> match_name(const ObjectUrl& url, Found& found) {
  std::exception_ptr denial;
  std::optional<Object> object;
  try {
    object = find_object(url);
    if (object && object->size > 0) return object;
  } catch (const InputError&) {
    denial = std::current_exception();
  }
  const std::vector<StoreEntry> entries = list_folder(url, true);
  if (entries.empty() && denial) std::rethrow_exception(denial);
  add_matches(parts_of(url.key), entries, found);
  return object;
}

// As on a disk, a name that exists is no pattern, whatever characters it has.
std::vector<Object> match_literally(const ObjectUrl& url) {
  if (url.key.find_first_of("*?[{\\") == std::string::npos) return {};
  Found listed;
  try {
    const std::optional<Object> object = match_name(url, listed);
    if (object && listed.empty()) return {*object};
  } catch (const InputError&) {
    return {};  // the credentials may allow only what the pattern matches
  }
  return with_versions(url, entries_of(listed));
}

}  // namespace

std::vector<Object> match_objects(const ObjectUrl& pattern) {
  if (std::vector<Object> named = match_literally(pattern); !named.empty()) return named;
  std::map<std::string, Object> objects;
  Found listed;
  for (const std::string& key : expand_braces(pattern.key)) {
    if (has_wildcard(key)) {
      match_glob(pattern, parts_of(key), listed);
      continue;
    }
    ObjectUrl url = pattern;
    url.key = key;
    if (const std::optional<Object> object = match_name(url, listed)) objects.emplace(key, *object);
  }
  std::vector<Object> all = with_versions(pattern, entries_of(listed));
  for (auto& [key, object] : objects) {
    if (!listed.contains(key)) all.push_back(std::move(object));
  }
  if (all.empty()) refuse("cannot open {}: no object or folder has that name", pattern.text());
  return all;
}

bool would_match(const ObjectUrl& pattern, const ObjectUrl& url) {
  return url.is_in_bucket_of(pattern) &&
         std::ranges::any_of(expand_braces(pattern.key), [&](const std::string& key) {
           return matches(parts_of(key), url.key);
         });
}

}  // namespace treering
