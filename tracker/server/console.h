#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace treering {

// Writes to standard output and standard error, in order, on its own thread. A reader that stalls,
// such as an idle pager, then delays neither signal handling nor recovery.
class Console {
 public:
  enum class Stream : std::uint8_t {
    kResults,  // standard output, where a failed write is an error
    kLog,      // standard output, where text may be dropped
    kErrors,
    kBottomLine,  // replaces the progress bar; see base/progress_bar.h
  };

  using Sink = std::function<void(const std::string&)>;

  // If `log` is given, it receives kLog text instead of standard output. It may be called after the
  // console is destroyed.
  explicit Console(Sink log = {});
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  // Drops any text that has not been written yet.
  ~Console();

  // Never blocks. If the queue grows far beyond `is_backed_up`, kLog text is dropped.
  void write(Stream stream, std::string text);

  // Returns true if so much text is queued that writers who can wait should do so.
  bool is_backed_up() const;
  bool is_idle() const;

  // Returns the errno of a failed write of kResults text, or 0. EPIPE does not count as a failure.
  int error() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace treering
