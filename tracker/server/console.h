#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace treering {

// Writes to standard output and error, in order, on a thread of its own. A reader that stalls, such
// as an idle pager, then holds up neither signals nor recovery.
class Console {
 public:
  enum class Stream : std::uint8_t {
    kResults,  // standard output that must not be lost in silence
    kLog,      // standard output that may
    kErrors,
    kBottomLine,  // takes the place of the last; see base/progress_bar.h
  };

  using Sink = std::function<void(const std::string&)>;

  // `log` takes the place of standard output for the log. It may outlive the console.
  explicit Console(Sink log = {});
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  // Drops what has not been written.
  ~Console();

  // Never blocks. Far beyond `is_backed_up`, the log is dropped.
  void write(Stream stream, std::string text);

  // If so, whoever can wait before writing more should.
  bool is_backed_up() const;
  bool is_idle() const;

  // The errno of a failed write of results, or 0. A reader that has left is no failure.
  int error() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace treering
