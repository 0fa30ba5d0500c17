#pragma once

#include <string>
#include <string_view>

namespace treering {

// Each call is one unbuffered write, so lines of several processes do not mix. A closed stream is
// not an error: losing the log must not lose the model.
void write_stdout(std::string_view text);

std::string notice_line(std::string_view text);
std::string error_line(std::string_view text);
void log_notice(std::string_view text);
void log_error(std::string_view text);

}  // namespace treering
