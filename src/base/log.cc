#include "base/log.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

namespace treering {

void write_stdout(std::string_view text) { write_all(STDOUT_FILENO, text); }
void write_stderr(std::string_view text) { write_all(STDERR_FILENO, text); }

void log_notice(std::string_view text) {
  write_stderr(fmt::format("treering: {}\n", printable(text)));
}

void log_error(std::string_view text) {
  write_stderr(fmt::format("treering: error: {}\n", printable(text)));
}

}  // namespace treering
