#pragma once

// The errors about the encoding of data files.

#include <string>
#include <string_view>

namespace treering {

// Refuses an encoding that iconv does not know, or in which a file cannot be read in parts.
void check_file_encoding(const std::string& name);

// Refuses the line at `place` because its byte `at` is a NUL, or is not valid in `encoding`.
[[noreturn]] void refuse_undecodable_line(const std::string& place, std::string_view line,
                                          std::size_t at, std::string_view encoding);

}  // namespace treering
