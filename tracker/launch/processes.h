#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "base/system.h"
#include "io/file.h"

namespace treering {

using Environment = std::map<std::string, std::string>;

// The longest wait for an exit after SIGKILL. A process that is stuck in a driver or on a dead disk
// may never exit, but it cannot run any more of its own code either.
inline constexpr double kKillTimeoutSeconds = 10;

struct Program {
  std::string file;                // searched on the PATH unless it has a slash
  std::vector<std::string> words;  // argv, including argv[0]; no shell expands it
  std::string folder;              // the working folder; if empty, this process's

  auto fields() { return std::tie(file, words, folder); }
};

// Starts and ends child processes. Each gets its own process group, so that its descendants end
// with it. A watchdog process kills those groups if this process dies first, even by SIGKILL. The
// watchdog is forked, so create this object before any thread or socket.
class ChildProcesses {
 public:
  struct Child {
    pid_t pid = 0;
    Descriptor input;  // only if `with_input` was set
    Descriptor output;
    Descriptor errors;
  };

  struct Exit {
    int status = 0;
    int signal = 0;
  };

  ChildProcesses();
  // Kills the children that are still running.
  ~ChildProcesses();

  // The child inherits this process's environment, with `variables` added.
  Child start(Program program, const Environment& variables, bool with_input = false);

  // Signals a child and its descendants, unless it has been collected.
  void signal(pid_t child, int number);

  // Returns nothing while the child runs. After it has exited, its descendants can still be
  // signalled.
  static std::optional<Exit> exit_of(pid_t child);

  // Returns the children whose process group still has a running process.
  std::set<pid_t> running_groups() const;

  // Kills the child's process group, and stops tracking it.
  void collect(pid_t child);

 private:
  // Reaps the collected children that have exited. Returns true if none is left.
  bool reap();

  pid_t watchdog_ = 0;
  Descriptor to_watchdog_;
  std::set<pid_t> children_;
  std::set<pid_t> dying_;  // collected, but not yet reaped
  std::map<pid_t, Clock::time_point> killed_;
};

// Returns the signals that stop a job. SIGHUP is left out if it was ignored at the start, as under
// nohup.
std::vector<int> stop_signals();

}  // namespace treering
