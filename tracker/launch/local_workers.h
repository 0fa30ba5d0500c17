#pragma once

#include <map>
#include <memory>

#include "net/reactor.h"
#include "tracker/launch/memory_kills.h"
#include "tracker/launch/workers.h"

namespace treering {

// Runs workers as children of this process.
class LocalWorkers final : public Workers {
 public:
  LocalWorkers(Reactor& reactor, ChildProcesses& children, Program program, Events events);

  void start(std::uint32_t task, const Environment& variables) override;
  void kill(std::uint32_t task) override;
  void stop(std::optional<double> grace) override;
  bool is_idle() const override { return workers_.empty(); }

  pid_t pid_of(std::uint32_t task) const { return latest_.at(task); }

 private:
  // A child process. It is tracked until it has exited and its output has been read.
  struct Worker {
    std::uint32_t task = 0;
    int open_pipes = 2;
    std::optional<double> since_exit;  // in seconds, not counting time when output was paused
    std::optional<double> since_kill;
  };

  void relay(const std::shared_ptr<Worker>& worker, Descriptor pipe, Console::Stream stream,
             std::string tag);
  void report_exits();
  void kill_process(pid_t pid);
  void abandon_unkillable();
  void collect_finished();

  Reactor& reactor_;
  ChildProcesses& children_;
  Program program_;
  Events events_;
  MemoryKills memory_kills_;
  std::map<std::uint32_t, pid_t> latest_;
  std::map<pid_t, std::shared_ptr<Worker>> workers_;
  bool stopping_ = false;
  bool may_save_ = false;  // true between SIGTERM and SIGKILL
};

}  // namespace treering
