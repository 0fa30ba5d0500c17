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

// How long we wait after SIGKILL. A process that is stuck in a driver or on a dead disk may never
// exit, but it runs no more of its own code either.
inline constexpr double kDyingSeconds = 10;

struct Program {
  std::string file;                // looked for on the PATH unless it has a slash
  std::vector<std::string> words;  // from its own name on; no shell sees them
  std::string folder;              // where it starts; empty for our own

  auto fields() { return std::tie(file, words, folder); }
};

// Starts and ends child processes, each in a process group of its own so that its descendants end
// with it. A guardian process kills those groups if this process dies first, even by SIGKILL.
// Create it before any thread or socket: the guardian is a fork.
class ChildProcesses {
 public:
  struct Child {
    pid_t pid = 0;
    Descriptor input;  // if it was asked for
    Descriptor output;
    Descriptor errors;
  };

  struct Exit {
    int status = 0;
    int signal = 0;
  };

  ChildProcesses();
  ChildProcesses(const ChildProcesses&) = delete;
  ChildProcesses& operator=(const ChildProcesses&) = delete;
  // Kills whatever still runs.
  ~ChildProcesses();

  // `variables` add to our environment.
  Child start(Program program, const Environment& variables, bool with_input = false);

  // Signals a child and its descendants, unless it has been collected.
  void signal(pid_t child, int number);

  // Nothing while it runs. Afterwards, its descendants can still be signalled.
  static std::optional<Exit> exit_of(pid_t child);

  // The children that still run, or whose descendants do.
  std::set<pid_t> living() const;

  // Kills what is left of a child and its descendants, and forgets it.
  void collect(pid_t child);

 private:
  // Returns whether none is left.
  bool reap();

  pid_t guardian_ = 0;
  Descriptor to_guardian_;
  std::set<pid_t> children_;
  std::set<pid_t> dying_;  // collected, and yet to be reaped
  std::map<pid_t, Clock::time_point> killed_;
};

// Those that ask us to stop. If we were started with SIGHUP ignored, as under nohup, it stays so.
std::vector<int> stop_signals();

}  // namespace treering
