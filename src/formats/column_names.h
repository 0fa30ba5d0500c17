#pragma once

// Matches the names of columns. Letter case is ignored if no name matches exactly.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace treering {

// Converts UTF-8 text to lower case.
std::string fold_case(std::string_view name);

// Refuses a name that matches no column exactly, and several when case is ignored.
std::optional<std::size_t> find_name(std::span<const std::string> header, const std::string& name);

// Gives the names in `header` the case and the padding that they have in `names`.
void respell_as(std::vector<std::string>& header, std::span<const std::string> names);

// Whether most of `fields` are among `names`, or most of `names` among `fields`.
bool mostly_names(std::span<const std::string> fields, std::span<const std::string> names);

}  // namespace treering
