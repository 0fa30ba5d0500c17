#include "tracker/launch/local_workers.h"

#include <fmt/core.h>

#include <csignal>

#include "base/log.h"

namespace treering {
namespace {

constexpr std::size_t kLongestLine = 1U << 16;

// Cuts a stream into whole lines, so that the lines of different workers do not mix.
class LineBuffer {
 public:
  explicit LineBuffer(std::string tag) : tag_(std::move(tag)) {}

  // Returns the lines that are now complete. An empty `text` marks the end of the stream.
  std::string add(std::string_view text) {
    if (text.empty()) return at_line_start_ ? "" : pending_ + "\n";
    std::string ready;
    for (const char c : text) {
      if (std::exchange(at_line_start_, c == '\n')) pending_ += tag_;
      pending_ += c;
      // A long line is broken after an ASCII character if possible, so that no UTF-8 sequence is
      // divided.
      const std::size_t limit =
          static_cast<unsigned char>(c) < 0x80 ? kLongestLine : 16 * kLongestLine;
      if (c == '\n' || pending_.size() >= limit) ready += std::exchange(pending_, {});
    }
    return ready;
  }

 private:
  std::string tag_;
  std::string pending_;
  bool at_line_start_ = true;
};

}  // namespace

LocalWorkers::LocalWorkers(Reactor& reactor, ChildProcesses& children, Program program,
                           Events events)
    : reactor_(reactor),
      children_(children),
      program_(std::move(program)),
      events_(std::move(events)) {
  reactor.on_signals({SIGCHLD}, [this](int /*signal*/) { report_exits(); });
  reactor.every(kPollSeconds, [this] {
    abandon_unkillable();
    collect_finished();
  });
  reactor.every(MemoryKills::kLookSeconds, [this] { memory_kills_.look(); });
}

void LocalWorkers::start(std::uint32_t task, const Environment& variables) {
  ChildProcesses::Child child = children_.start(program_, variables);
  latest_[task] = child.pid;
  const auto worker = workers_[child.pid] = std::make_shared<Worker>(Worker{task});
  relay(worker, std::move(child.output), Console::Stream::kResults, "");
  relay(worker, std::move(child.errors), Console::Stream::kErrors, fmt::format("[rank {}] ", task));
}

void LocalWorkers::kill(std::uint32_t task) {
  const auto latest = latest_.find(task);
  if (latest != latest_.end() && workers_.contains(latest->second)) kill_process(latest->second);
}

void LocalWorkers::kill_process(pid_t pid) {
  children_.signal(pid, SIGKILL);
  std::optional<double>& since = workers_.at(pid)->since_kill;
  since = since.value_or(0);
}

void LocalWorkers::stop(std::optional<double> grace) {
  stopping_ = true;
  if (!grace) return;
  for (const int signal : {SIGTERM, SIGCONT}) {
    for (const auto& [pid, worker] : workers_) children_.signal(pid, signal);
  }
  may_save_ = true;
  reactor_.after(*grace, [this] {
    may_save_ = false;
    for (const auto& [pid, worker] : workers_) kill_process(pid);
  });
}

void LocalWorkers::relay(const std::shared_ptr<Worker>& worker, Descriptor pipe,
                         Console::Stream stream, std::string tag) {
  const auto pass_on = [this, worker, stream,
                        lines = LineBuffer(std::move(tag))](std::string_view text) mutable {
    std::string ready = lines.add(text);
    if (!ready.empty()) events_.on_output(stream, std::move(ready));
    if (text.empty()) --worker->open_pipes;
  };
  reactor_.read_pipe(std::move(pipe), pass_on, events_.is_paused);
}

void LocalWorkers::report_exits() {
  for (const auto& [pid, worker] : workers_) {
    const auto exit = worker->since_exit ? std::nullopt : ChildProcesses::exit_of(pid);
    if (!exit) continue;
    worker->since_exit = 0;
    // The children of a dead worker must not keep running beside its replacement.
    if (!stopping_ && (exit->status != 0 || exit->signal != 0)) children_.signal(pid, SIGKILL);
    // A wrapper script passes its child's signal on as a status.
    const bool was_killed = exit->signal == SIGKILL || exit->status == kExitAfterSignal + SIGKILL;
    events_.on_exit({worker->task, exit->status, exit->signal, pid,
                     was_killed && memory_kills_.explains_death()});
  }
}

void LocalWorkers::abandon_unkillable() {
  for (const auto& [pid, worker] : workers_) {
    if (worker->since_exit || !worker->since_kill) continue;
    const double waited = *worker->since_kill += kPollSeconds;
    if (waited <= kKillTimeoutSeconds) continue;
    worker->since_exit = 0;
    events_.on_output(
        Console::Stream::kErrors,
        notice_line(fmt::format("process {} of rank {} on {} has not exited {:g} s after SIGKILL, "
                                "and is left behind\n  next: check that host's disks and GPUs",
                                pid, worker->task, host_name(), kKillTimeoutSeconds)));
    events_.on_exit({worker->task, 0, SIGKILL, pid});
  }
}

void LocalWorkers::collect_finished() {
  // A wrapper script exits at once on SIGTERM, while its child may still be writing a checkpoint.
  const std::set<pid_t> saving = may_save_ ? children_.running_groups() : std::set<pid_t>{};
  std::erase_if(workers_, [&](const auto& entry) {
    const auto& [pid, worker] = entry;
    if (!worker->since_exit || saving.contains(pid)) return false;
    const double waited = *worker->since_exit += events_.is_paused() ? 0 : kPollSeconds;
    if (waited > kGraceSeconds) children_.signal(pid, SIGKILL);
    if (worker->open_pipes > 0 && waited <= kGraceSeconds + kDrainSeconds) return false;
    children_.collect(pid);
    return true;
  });
}

}  // namespace treering
