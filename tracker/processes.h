#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/file.h"

namespace treering {

// Starts and ends child processes, each in a process group of its own so that its descendants end
// with it. A guardian process kills those groups if this process dies first, even by SIGKILL.
// Create it before any thread or socket: the guardian is a fork.
class ChildProcesses {
 public:
  struct Child {
    pid_t pid = 0;
    Descriptor output;
    Descriptor errors;
  };

  struct Exit {
    pid_t pid = 0;
    int status = 0;
    int signal = 0;
  };

  ChildProcesses();
  ChildProcesses(const ChildProcesses&) = delete;
  ChildProcesses& operator=(const ChildProcesses&) = delete;
  // Kills whatever still runs.
  ~ChildProcesses();

  // `command` is passed on word for word, with no shell. `variables` add to our environment.
  Child start(std::vector<std::string> command,
              const std::map<std::string, std::string>& variables);

  // Signals a child and its descendants, unless it has been reaped.
  void signal(pid_t child, int number) const;
  void signal_all(int number) const;

  // A child that has exited, if there is one. Its descendants are killed.
  std::optional<Exit> reap();

  bool empty() const { return running_.empty(); }

 private:
  Exit collect(pid_t child);

  pid_t guardian_ = 0;
  Descriptor to_guardian_;
  std::set<pid_t> running_;
};

}  // namespace treering
