#pragma once

// Matches the URL of an object, a folder or a glob, by the rules of io/file_list.h.

#include <vector>

#include "io/objects.h"

namespace treering {

// Refuses a pattern that matches nothing.
std::vector<Object> match_objects(const ObjectUrl& pattern);

// Whether `match_objects(pattern)` would include `url`, once that has been written.
bool would_match(const ObjectUrl& pattern, const ObjectUrl& url);

}  // namespace treering
