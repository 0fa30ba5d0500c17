#include "tracker/launch/agent.h"

#include <unistd.h>

#include "base/overloaded.h"
#include "base/process.h"
#include "base/text.h"
#include "tracker/launch/agent_protocol.h"
#include "tracker/launch/local_workers.h"

namespace treering {
namespace {

constexpr double kFirstLease = 60;

class Agent {
 public:
  int run() {
    console_.write(Console::Stream::kResults, agent::to_line(std::as_bytes(std::span(version()))));
    reactor_.on_signals(stop_signals(), [this](int signal) { interrupt(signal); });
    reactor_.every(agent::kPulseSeconds, [this] { pulse(); });
    reactor_.every(kTidySeconds, [this] {
      if (stopping_ && (!workers_ || workers_->is_idle()) && console_.is_idle()) reactor_.stop();
    });
    reactor_.read_pipe(
        Descriptor(STDIN_FILENO), [this](std::string_view text) { read(text); },
        [] { return false; });
    reactor_.run();
    return status_;
  }

 private:
  void read(std::string_view text) {
    if (text.empty()) return give_up();
    silence_ = 0;
    for (const Bytes& message : reader_.add(text)) {
      try {
        obey(decode<agent::Order>(message));
      } catch (const std::exception& error) {
        report(agent::Refused{describe(error)});
      }
    }
  }

  void obey(const agent::Order& order) {
    const Overloaded carry_out{[this](const agent::Setup& setup) { set_up(setup); },
                               [this](const agent::Start& start) { start_worker(start); },
                               [this](const agent::Kill& kill) {
                                 if (workers_) workers_->kill(kill.task);
                               },
                               [this](const agent::Stop& stop) { stop_workers(stop.grace); },
                               [this](const agent::Pulse& pulse) { paused_ = pulse.paused; }};
    std::visit(carry_out, order);
  }

  void set_up(const agent::Setup& setup) {
    if (workers_) fail("the agent was set up twice");
    if (::chdir(setup.program.folder.c_str()) != 0) {
      fail("cannot enter the folder {}: {}\n  next: share or copy it, or give --workdir",
           printable(setup.program.folder), system_message());
    }
    lease_ = setup.lease;
    grace_ = setup.grace;
    const Workers::Events events{
        .on_output = [this](auto stream,
                            std::string text) { report(agent::Output{stream, std::move(text)}); },
        // Those that die with their host count once, when the launcher finds the host gone.
        .on_exit =
            [this](const event::Exited& exit) {
              if (status_ == 0) report(agent::Exited{exit.task, exit.status, exit.signal});
            },
        .is_paused = [this] { return paused_ || console_.is_backed_up(); }};
    workers_ = std::make_unique<LocalWorkers>(reactor_, children_, setup.program, events);
    report(agent::Ready{});
  }

  void start_worker(const agent::Start& start) {
    if (!workers_ || stopping_) return;
    Environment variables;
    for (const auto& [name, value] : start.variables) variables[name] = value;
    // Programs may lie elsewhere on this host than on the launcher's.
    std::string& path = variables["PATH"];
    for (const std::string& more :
         {environment_variable("PATH").value_or(""), own_path().parent_path().string()}) {
      if (!more.empty()) path += (path.empty() ? "" : ":") + more;
    }
    workers_->start(start.task, variables);
    report(agent::Started{start.task, workers_->pid_of(start.task)});
  }

  void stop_workers(std::optional<double> grace) {
    stopping_ = true;
    if (workers_) workers_->stop(grace);
  }

  // Time is counted in pulses, so that a stall of our own is not held against the launcher.
  void pulse() {
    silence_ += agent::kPulseSeconds;
    if (silence_ > lease_) return give_up();
    if (!stopping_ || (workers_ && !workers_->is_idle())) report(agent::Pulse{});
  }

  void interrupt(int signal) {
    status_ = kExitAfterSignal + signal;
    stop_workers(grace_);
  }

  void give_up() {
    status_ = kExitFailed;
    reactor_.stop();
  }

  void report(const agent::Report& news) {
    console_.write(Console::Stream::kResults, agent::to_line(encode(news)));
  }

  ChildProcesses children_;
  Console console_;
  Reactor reactor_;
  agent::LineReader reader_;
  std::unique_ptr<LocalWorkers> workers_;
  double lease_ = kFirstLease;
  double grace_ = 0;
  double silence_ = 0;
  bool paused_ = false;
  bool stopping_ = false;
  int status_ = 0;
};

}  // namespace

int serve_launcher() { return Agent().run(); }

}  // namespace treering
