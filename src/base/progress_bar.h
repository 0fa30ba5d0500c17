#pragma once

// A line at the bottom of the terminal, above which all other output scrolls. A process has one
// terminal, so this state is global.

#include <string>
#include <string_view>
#include <tuple>

namespace treering {

struct Progress {
  std::string label;  // empty for no bar
  double fraction = 0;
  std::string detail;

  auto fields() { return std::tie(label, fraction, detail); }
};

// True if standard error is a terminal, and no program that reads our standard output is likely to
// write to that terminal too.
bool can_show_progress();

std::string progress_line(const Progress& progress);

// Shows `line` at the bottom of the terminal. An empty one removes the bar.
void set_bottom_line(std::string line);

// Removes the bar before `_exit`. It is safe in a signal handler.
void erase_bottom_line_now();

// Like `write_all` on standard output or error, but keeps the bar below the text.
bool write_above_bottom_line(int fd, std::string_view text);

}  // namespace treering
