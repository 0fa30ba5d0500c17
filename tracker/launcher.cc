#include "tracker/launcher.h"

#include <algorithm>
#include <csignal>

#include "base/hash.h"
#include "base/log.h"
#include "tracker/processes.h"
#include "tracker/server.h"

namespace treering {
namespace {

constexpr double kSecondsToStop = 3;   // between SIGTERM and SIGKILL
constexpr double kSecondsToDrain = 1;  // for pipes that an escaped descendant holds open
constexpr std::size_t kLongestLine = 1U << 16;

// Passes a stream on in whole lines, so that the lines of different workers do not mix.
class LineRelay {
 public:
  LineRelay(std::string tag, void (*write)(std::string_view))
      : tag_(std::move(tag)), write_(write) {}

  // Empty text is the end of the stream.
  void add(std::string_view text) {
    std::string out;
    for (const char c : text) {
      if (std::exchange(at_line_start_, c == '\n')) pending_ += tag_;
      pending_ += c;
      if (c == '\n' || pending_.size() >= kLongestLine) out += std::exchange(pending_, {});
    }
    if (text.empty() && !at_line_start_) out = pending_ + "\n";
    write_(out);
  }

 private:
  std::string tag_;
  void (*write_)(std::string_view);
  std::string pending_;
  bool at_line_start_ = true;
};

// A signal that we were started with ignoring, as under nohup, stays ignored.
std::vector<int> stop_signals() {
  std::vector<int> signals = {SIGINT, SIGTERM, SIGQUIT};
  struct sigaction hangup{};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) signals.push_back(SIGHUP);
  return signals;
}

class Launcher {
 public:
  Launcher(std::vector<std::string> command, const TrackerOptions& options)
      : command_(std::move(command)),
        pids_(options.workers),
        server_(reactor_, {"127.0.0.1", 0}, Token(secret_), options,
                {.on_end = [this](int status) { stop(status); },
                 .kill = [this](auto kill) { children_.signal(pids_[kill.task], SIGKILL); },
                 .restart = [this](auto restart) { start(restart.task, restart.attempt); }}) {}

  int run() {
    reactor_.on_signals({SIGCHLD}, [this](int /*signal*/) { reap(); });
    reactor_.on_signals(stop_signals(), [this](int signal) {
      if (status_) return children_.signal_all(SIGKILL);
      log_notice(fmt::format("stopping the workers after signal {}", signal));
      server_.halt();
      stop(kExitAfterSignal + signal);
    });
    for (std::uint32_t task = 0; task < pids_.size(); ++task) start(task, 0);
    reactor_.run();
    return status_.value_or(kExitFailed);
  }

 private:
  void start(std::uint32_t task, std::uint32_t attempt) {
    ChildProcesses::Child child =
        children_.start(command_, {{"DMLC_TRACKER_URI", server_.address().host},
                                   {"DMLC_TRACKER_PORT", std::to_string(server_.address().port)},
                                   {"DMLC_NUM_WORKER", std::to_string(pids_.size())},
                                   {"DMLC_TASK_ID", std::to_string(task)},
                                   {"DMLC_NUM_ATTEMPT", std::to_string(attempt)},
                                   {"DMLC_ROLE", "worker"},
                                   {"TREERING_TOKEN", secret_}});
    pids_[task] = child.pid;
    relay(std::move(child.output), LineRelay("", write_stdout));
    relay(std::move(child.errors), LineRelay(fmt::format("[rank {}] ", task), write_stderr));
  }

  void relay(Descriptor pipe, LineRelay lines) {
    ++open_pipes_;
    reactor_.read_pipe(std::move(pipe),
                       [this, lines = std::move(lines)](std::string_view text) mutable {
                         lines.add(text);
                         if (text.empty()) --open_pipes_;
                         leave_if_done();
                       });
  }

  void reap() {
    while (const auto exit = children_.reap()) {
      const auto task =
          static_cast<std::uint32_t>(std::ranges::find(pids_, exit->pid) - pids_.begin());
      pids_[task] = 0;
      server_.handle(event::Exited{task, exit->status, exit->signal});
    }
    leave_if_done();
  }

  void stop(int status) {
    status_ = status;
    children_.signal_all(SIGTERM);
    children_.signal_all(SIGCONT);
    reactor_.after(kSecondsToStop, [this] { children_.signal_all(SIGKILL); });
    reactor_.every(kSecondsToDrain, [this] {
      if (children_.empty() && ++drains_ > 1) reactor_.stop();
    });
    leave_if_done();
  }

  void leave_if_done() {
    if (status_ && children_.empty() && open_pipes_ == 0) reactor_.stop();
  }

  ChildProcesses children_;
  Reactor reactor_;
  std::vector<std::string> command_;
  std::vector<pid_t> pids_;  // by task
  std::string secret_ = random_hex(32);
  TrackerServer server_;
  std::size_t open_pipes_ = 0;
  int drains_ = 0;
  std::optional<int> status_;
};

}  // namespace

int launch_locally(const std::vector<std::string>& command, const TrackerOptions& options) {
  return Launcher(command, options).run();
}

}  // namespace treering
