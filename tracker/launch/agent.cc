// The agent, which runs a launcher's workers on another host.

#include <unistd.h>

#include "base/overloaded.h"
#include "base/process.h"
#include "base/text.h"
#include "tracker/launch/agent_protocol.h"
#include "tracker/launch/launcher.h"
#include "tracker/launch/local_workers.h"

namespace treering {
namespace {

constexpr double kInitialLeaseSeconds = 60;

class Agent {
 public:
  int run() {
    console_.write(Console::Stream::kResults, agent::to_line(std::as_bytes(std::span(version()))));
    reactor_.on_signals(stop_signals(), [this](int signal) { interrupt(signal); });
    reactor_.every(agent::kHeartbeatSeconds, [this] { send_heartbeat(); });
    reactor_.every(kPollSeconds, [this] {
      if (stopping_ && (!workers_ || workers_->is_idle()) && console_.is_idle()) reactor_.stop();
    });
    reactor_.read_pipe(Descriptor(STDIN_FILENO), [this](std::string_view text) { read(text); });
    reactor_.run();
    return status_;
  }

 private:
  void read(std::string_view text) {
    if (text.empty()) return give_up();
    silence_ = 0;
    for (const Bytes& message : reader_.add(text)) {
      try {
        handle(decode<agent::Request>(message));
      } catch (const std::exception& error) {
        report(agent::Refused{describe(error)});
      }
    }
  }

  void handle(const agent::Request& request) {
    const Overloaded visitor{
        [this](const agent::Setup& setup) { set_up(setup); },
        [this](const agent::Start& start) { start_worker(start); },
        [this](const agent::Kill& kill) {
          if (workers_) workers_->kill(kill.task);
        },
        [this](const agent::Stop& stop) { stop_workers(stop.grace); },
        [this](const agent::Heartbeat& heartbeat) { paused_ = heartbeat.paused; }};
    std::visit(visitor, request);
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
        // Workers that die because the agent is stopping are not reported. The launcher counts them
        // once, when it loses the connection.
        .on_exit =
            [this](const event::Exited& exit) {
              if (status_ == 0)
                report(agent::Exited{exit.task, exit.status, exit.signal, exit.out_of_memory});
            },
        .is_paused = [this] { return paused_ || console_.is_backed_up(); }};
    workers_ = std::make_unique<LocalWorkers>(reactor_, children_, setup.program, events);
    report(agent::Ready{});
  }

  void start_worker(const agent::Start& start) {
    if (!workers_ || stopping_) return;
    Environment variables;
    for (const auto& [name, value] : start.variables) variables[name] = value;
    // Programs may be installed in other folders here than on the launcher's host.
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

  // Silence is counted in heartbeats, not by the clock, so that a stall of this process does not
  // look like a silent launcher.
  void send_heartbeat() {
    silence_ += agent::kHeartbeatSeconds;
    if (silence_ > lease_) return give_up();
    if (!stopping_ || (workers_ && !workers_->is_idle())) report(agent::Heartbeat{});
  }

  void interrupt(int signal) {
    status_ = kExitAfterSignal + signal;
    stop_workers(grace_);
  }

  void give_up() {
    status_ = kExitFailed;
    reactor_.stop();
  }

  void report(const agent::Report& message) {
    console_.write(Console::Stream::kResults, agent::to_line(encode(message)));
  }

  ChildProcesses children_;
  Console console_;
  Reactor reactor_;
  agent::LineReader reader_;
  std::unique_ptr<LocalWorkers> workers_;
  double lease_ = kInitialLeaseSeconds;
  double grace_ = 0;
  double silence_ = 0;
  bool paused_ = false;
  bool stopping_ = false;
  int status_ = 0;
};

}  // namespace

int serve_launcher() { return Agent().run(); }

}  // namespace treering
