#include "tracker/launch/remote_workers.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "base/overloaded.h"
#include "base/process.h"
#include "base/text.h"
#include "tracker/launch/slurm.h"

namespace treering {
namespace {

constexpr double kTickSeconds = 0.05;
constexpr double kLoginSeconds = 30;
// The launcher waits this much longer than the agent's lease, so that the agent has killed its
// workers before they are replaced.
constexpr double kLeaseMargin = 4 * agent::kHeartbeatSeconds;
constexpr std::size_t kMaxErrorBytes = 2000;
constexpr int kSshFailed = 255;
constexpr int kNotFound = 127;

// This script reads the launcher's path of treering and its LD_LIBRARY_PATH from standard input,
// and starts the agent. It has no single quote and no text from the user, so any login shell passes
// it on unchanged.
constexpr std::string_view kBootstrapScript =
    R"(IFS= read -r p; IFS= read -r l; [ -x "$p" ] || p=treering; )"
    R"([ -z "$l" ] || export LD_LIBRARY_PATH="$l${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"; )"
    R"(exec "$p" agent)";

std::string as_line(const std::string& text) {
  return (text.find('\n') == std::string::npos ? text : "") + "\n";
}

Program remote_shell_command(const Host& host, const std::string& ssh) {
  std::vector<std::string> words;
  if (host.access == Host::Access::kSrun) {
    words = srun_on(host);
    words.insert(words.end(), {"/bin/sh", "-c", std::string(kBootstrapScript)});
  } else {
    words = {"/bin/sh", "-c", fmt::format(R"(exec {} "$@")", ssh_command(host, ssh)), "sh", "-T"};
    words.insert(words.end(), {host.name, fmt::format("exec /bin/sh -c '{}'", kBootstrapScript)});
  }
  return {words[0], words};
}

}  // namespace

RemoteWorkers::RemoteWorkers(Reactor& reactor, ChildProcesses& children, Host host,
                             const std::string& ssh, agent::Setup setup, Events events,
                             HostEvents host_events)
    : children_(children),
      host_(std::move(host)),
      setup_(std::move(setup)),
      events_(std::move(events)),
      host_events_(std::move(host_events)),
      unsent_(as_line(own_path()) + as_line(environment_variable("LD_LIBRARY_PATH").value_or(""))) {
  ChildProcesses::Child child =
      children.start(remote_shell_command(host_, ssh), {}, /*with_input=*/true);
  remote_shell_ = child.pid;
  input_ = std::move(child.input);
  ::fcntl(input_.get(), F_SETFL, O_NONBLOCK);
  flush();
  // This pipe is never paused, because it also reports exits. The agent pauses the output instead.
  reactor.read_pipe(std::move(child.output), [this](std::string_view text) { read(text); });
  const auto note = [this](std::string_view text) {
    if (text.empty()) --open_pipes_;
    stderr_tail_ += text;
    stderr_tail_.erase(0, stderr_tail_.size() - std::min(stderr_tail_.size(), kMaxErrorBytes));
  };
  reactor.read_pipe(std::move(child.errors), note);
  reactor.every(kTickSeconds, [this] { tick(); });
}

void RemoteWorkers::start(std::uint32_t task, const Environment& variables) {
  agent::Start& start = unstarted_[task] = {task};
  for (const auto& [name, value] : variables) start.variables.push_back({name, value});
  if (stage_ == Stage::kReady) send(start);
}

void RemoteWorkers::kill(std::uint32_t task) {
  if (stage_ == Stage::kReady) send(agent::Kill{task});
}

void RemoteWorkers::stop(std::optional<double> grace) {
  stopping_ = true;
  // The agent is asked to exit rather than killed, so that Slurm records its step as completed.
  if (stage_ == Stage::kChecking || stage_ == Stage::kReady) return send(agent::Stop{grace});
  close("the job is over");
}

void RemoteWorkers::read(std::string_view text) {
  if (text.empty()) --open_pipes_;
  if (stage_ == Stage::kClosed) return;
  if (stage_ != Stage::kConnecting) silence_ = 0;
  std::vector<agent::Report> reports;
  try {
    for (const Bytes& message : reader_.add(text)) {
      if (stage_ == Stage::kConnecting) {
        check_version(message);
      } else {
        reports.push_back(decode<agent::Report>(message));
      }
    }
  } catch (const Error& error) {
    close(error.what());
  }
  for (const agent::Report& report : reports) {
    if (stage_ != Stage::kClosed) receive(report);
  }
}

void RemoteWorkers::check_version(const Bytes& their_version) {
  const std::string_view theirs(reinterpret_cast<const char*>(their_version.data()),
                                their_version.size());
  if (theirs != version()) {
    fail("it has treering {}, but this is {}\n  next: install one version on all hosts",
         quote(theirs), quote(version()));
  }
  stage_ = Stage::kChecking;
  silence_ = 0;
  send(setup_);
}

void RemoteWorkers::receive(const agent::Report& report) {
  const Overloaded handle{
      [this](const agent::Ready& /*ready*/) {
        stage_ = Stage::kReady;
        stderr_tail_.clear();
        if (stopping_) return;
        for (const auto& [task, start] : unstarted_) send(start);
        host_events_.on_ready();
      },
      [this](const agent::Refused& refused) {
        if (stage_ != Stage::kReady) return close(refused.failure.message);
        host_events_.on_refusal(refused.failure);
      },
      [this](const agent::Started& started) {
        if (unstarted_.erase(started.task) == 0) return;
        running_[started.task] = started.pid;
        had_workers_ = true;
      },
      [this](const agent::Output& output) { events_.on_output(output.stream, output.text); },
      [this](const agent::Exited& exited) {
        const auto known = running_.extract(exited.task);
        if (!known) return;
        events_.on_exit(
            {exited.task, exited.status, exited.signal, known.mapped(), exited.out_of_memory});
      },
      [](const agent::Heartbeat& /*heartbeat*/) {}};
  std::visit(handle, report);
}

void RemoteWorkers::send(const agent::Request& request) {
  unsent_ += agent::to_line(encode(request));
  flush();
}

void RemoteWorkers::flush() {
  if (unsent_.empty()) return;
  const ssize_t written = ::write(input_.get(), unsent_.data(), unsent_.size());
  if (written > 0) unsent_.erase(0, static_cast<std::size_t>(written));
}

// Silence is counted in ticks, not by the clock, so that a stall of this process does not look like
// a silent host.
void RemoteWorkers::tick() {
  if (stage_ == Stage::kClosed) return;
  if (const auto exit = ChildProcesses::exit_of(remote_shell_)) {
    since_exit_ += kTickSeconds;
    if (open_pipes_ == 0 || since_exit_ > kDrainSeconds) close(describe_end(*exit));
    return;
  }
  const double limit =
      stage_ == Stage::kReady ? setup_.lease + kLeaseMargin : std::max(setup_.lease, kLoginSeconds);
  silence_ += kTickSeconds;
  if (silence_ > limit) {
    return close(fmt::format("it sent nothing for {:g} s", limit));
  }
  flush();
  if (stage_ == Stage::kConnecting || !unsent_.empty()) return;
  const bool was_paused = std::exchange(paused_, events_.is_paused());
  since_heartbeat_ += kTickSeconds;
  if (since_heartbeat_ < agent::kHeartbeatSeconds && paused_ == was_paused) return;
  since_heartbeat_ = 0;
  send(agent::Heartbeat{paused_});
}

std::string RemoteWorkers::describe_end(const ChildProcesses::Exit& exit) const {
  const bool by_ssh = host_.access == Host::Access::kSsh;
  std::string cause = fmt::format("{} ended with {} {}", by_ssh ? "ssh" : "srun",
                                  exit.signal != 0 ? "signal" : "status",
                                  exit.signal != 0 ? exit.signal : exit.status);
  for (const std::string& line : split(stderr_tail_, '\n')) {
    if (!trim(line).empty()) cause += "\n  " + printable(trim(line));
  }
  if (stage_ != Stage::kConnecting) return cause;
  if (stderr_tail_.find("shared libraries") != std::string::npos) {
    return cause + "\n  next: install that there, or add its folder to LD_LIBRARY_PATH here";
  }
  if (exit.status == kNotFound && stderr_tail_.find("treering") != std::string::npos) {
    return fmt::format("it has no treering\n  next: install it there, as {} or on the PATH",
                       printable(own_path().string()));
  }
  if (!by_ssh || exit.status != kSshFailed) return cause;
  if (host_.port != 0 && stderr_tail_.find("connect to host") != std::string::npos) {
    return cause + "\n  next: check the port; in a hostfile, slots are written as HOST slots=N";
  }
  return fmt::format("{}\n  next: make `ssh {}{} true` work without any question", cause,
                     host_.port != 0 ? fmt::format("-p {} ", host_.port) : "", host_.name);
}

void RemoteWorkers::close(const std::string& cause) {
  if (stage_ == Stage::kClosed) return;
  stage_ = Stage::kClosed;
  Loss loss{cause, had_workers_};
  input_ = {};
  children_.collect(remote_shell_);
  for (const auto& [task, pid] : running_) loss.dead.push_back({task, 0, SIGKILL, pid});
  for (const auto& [task, start] : unstarted_) loss.unstarted.push_back(task);
  if (!stopping_) host_events_.on_loss(loss);
}

}  // namespace treering
