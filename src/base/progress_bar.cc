#include "base/progress_bar.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <mutex>

#include "base/system.h"
#include "base/text.h"

namespace treering {
namespace {

constexpr std::string_view kErase = "\r\x1b[K";
constexpr std::size_t kUsualColumns = 80;
constexpr std::size_t kShortestBar = 8;
constexpr std::size_t kLongestBar = 30;

std::atomic<bool> drawn = false;
std::atomic<bool> exiting = false;

// A terminal blocks after Ctrl-S or when its connection hangs, and no work should wait for a bar.
bool terminal_takes_output() {
  pollfd terminal{STDERR_FILENO, POLLOUT, 0};
  return ::poll(&terminal, 1, 0) == 1;
}

struct BottomLine {
  std::atomic<bool> wanted = false;
  std::mutex mutex;
  std::string text;
  bool mid_line = false;  // other output has left a line unfinished

  bool in_use() const { return wanted || drawn; }

  static void erase() {
    if (drawn.exchange(false)) write_all(STDERR_FILENO, kErase);
  }

  void draw() const {
    if (exiting || !terminal_takes_output()) return;
    const pid_t foreground = ::tcgetpgrp(STDERR_FILENO);
    if (text.empty() || mid_line || (foreground > 0 && foreground != ::getpgrp())) return erase();
    // Wrapping is turned off while the bar is drawn, so that it stays on one line.
    drawn = true;
    write_all(STDERR_FILENO, fmt::format("{}\x1b[?7l{}\x1b[?7h", kErase, text));
  }
};

BottomLine& bottom_line() {
  static auto* const line = new BottomLine;  // a console's thread may outlive static objects
  return *line;
}

}  // namespace

bool can_show_progress() {
  struct stat output{};
  return ::isatty(STDERR_FILENO) == 1 && environment_variable("TERM").value_or("dumb") != "dumb" &&
         ::fstat(STDOUT_FILENO, &output) == 0 && !S_ISFIFO(output.st_mode);
}

std::string progress_line(const Progress& progress) {
  if (progress.label.empty()) return "";
  winsize window{};
  ::ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  const std::size_t columns = window.ws_col > 0 ? window.ws_col : kUsualColumns;
  // The text beside it changes in length, and the bar should not.
  const std::size_t width = std::clamp(columns / 5, kShortestBar, kLongestBar);
  const double fraction = progress.fraction > 0 ? std::min(progress.fraction, 1.0) : 0;
  const std::string done(static_cast<std::size_t>(fraction * static_cast<double>(width)), '#');
  return fmt::format("{:8} [{:.<{}}] {}", on_one_line(progress.label), done, width,
                     on_one_line(progress.detail));
}

void set_bottom_line(std::string line) {
  BottomLine& bottom = bottom_line();
  if (line.empty() && !bottom.in_use()) return;
  const std::scoped_lock lock(bottom.mutex);
  bottom.wanted = !line.empty();
  bottom.text = std::move(line);
  bottom.draw();
}

void erase_bottom_line_now() {
  exiting = true;
  if (drawn && terminal_takes_output()) BottomLine::erase();
}

bool write_above_bottom_line(int fd, std::string_view text) {
  BottomLine& bottom = bottom_line();
  if (!bottom.in_use() || text.empty() || ::isatty(fd) == 0) return write_all(fd, text);
  const std::scoped_lock lock(bottom.mutex);
  BottomLine::erase();
  const bool written = write_all(fd, text);
  const int error = errno;
  bottom.mid_line = !text.ends_with('\n');
  bottom.draw();
  errno = error;
  return written;
}

}  // namespace treering
