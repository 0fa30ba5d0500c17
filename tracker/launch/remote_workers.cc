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
// Beyond the agent's lease, so that its workers are dead before they are replaced.
constexpr double kLeaseMargin = 4 * agent::kPulseSeconds;
constexpr std::size_t kLongestComplaint = 2000;
constexpr int kSshFailed = 255;
constexpr int kNotFound = 127;

// Reads where treering and its libraries are on the launcher's host. It holds no text of the
// user's, and no quote, so it gets through any login shell.
constexpr std::string_view kScript =
    R"(IFS= read -r p; IFS= read -r l; [ -x "$p" ] || p=treering; )"
    R"([ -z "$l" ] || export LD_LIBRARY_PATH="$l${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"; )"
    R"(exec "$p" agent)";

std::string as_line(const std::string& text) {
  return (text.find('\n') == std::string::npos ? text : "") + "\n";
}

Program carrier_to(const Host& host, const std::string& ssh) {
  std::vector<std::string> words;
  if (host.way == Host::Way::kSrun) {
    words = srun_on(host);
    words.insert(words.end(), {"/bin/sh", "-c", std::string(kScript)});
  } else {
    // The user's options come first, and so win.
    words = {"/bin/sh", "-c", fmt::format(R"(exec {} "$@")", ssh), "sh", "-T"};
    words.insert(words.end(), {"-o", "BatchMode=yes", "-o", "ConnectTimeout=10"});
    if (host.port != 0) words.insert(words.end(), {"-p", std::to_string(host.port)});
    words.insert(words.end(), {host.name, fmt::format("exec /bin/sh -c '{}'", kScript)});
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
  ChildProcesses::Child child = children.start(carrier_to(host_, ssh), {}, /*with_input=*/true);
  carrier_ = child.pid;
  input_ = std::move(child.input);
  ::fcntl(input_.get(), F_SETFL, O_NONBLOCK);
  flush();
  // Exits must get through while output waits, so it is the agent that pauses, and never this.
  const auto never = [] { return false; };
  reactor.read_pipe(std::move(child.output), [this](std::string_view text) { read(text); }, never);
  const auto note = [this](std::string_view text) {
    if (text.empty()) --open_pipes_;
    complaints_ += text;
    complaints_.erase(0, complaints_.size() - std::min(complaints_.size(), kLongestComplaint));
  };
  reactor.read_pipe(std::move(child.errors), note, never);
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
  // An agent that ends by itself leaves Slurm a step that is done, and not one that is abandoned.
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
        greet(message);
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

void RemoteWorkers::greet(const Bytes& their_version) {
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
        complaints_.clear();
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
        if (known) events_.on_exit({exited.task, exited.status, exited.signal, known.mapped()});
      },
      [](const agent::Pulse& /*pulse*/) {}};
  std::visit(handle, report);
}

void RemoteWorkers::send(const agent::Order& order) {
  unsent_ += agent::to_line(encode(order));
  flush();
}

void RemoteWorkers::flush() {
  if (unsent_.empty()) return;
  const ssize_t written = ::write(input_.get(), unsent_.data(), unsent_.size());
  if (written > 0) unsent_.erase(0, static_cast<std::size_t>(written));
}

// Time is counted in ticks, so that a stall of our own is not held against the host.
void RemoteWorkers::tick() {
  if (stage_ == Stage::kClosed) return;
  if (const auto exit = ChildProcesses::exit_of(carrier_)) {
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
  since_pulse_ += kTickSeconds;
  if (since_pulse_ < agent::kPulseSeconds && paused_ == was_paused) return;
  since_pulse_ = 0;
  send(agent::Pulse{paused_});
}

std::string RemoteWorkers::describe_end(const ChildProcesses::Exit& exit) const {
  const bool by_ssh = host_.way == Host::Way::kSsh;
  std::string cause = fmt::format("{} ended with {} {}", by_ssh ? "ssh" : "srun",
                                  exit.signal != 0 ? "signal" : "status",
                                  exit.signal != 0 ? exit.signal : exit.status);
  for (const std::string& line : split(complaints_, '\n')) {
    if (!trim(line).empty()) cause += "\n  " + printable(trim(line));
  }
  if (stage_ != Stage::kConnecting) return cause;
  if (complaints_.find("shared libraries") != std::string::npos) {
    return cause + "\n  next: install that there, or add its folder to LD_LIBRARY_PATH here";
  }
  if (exit.status == kNotFound && complaints_.find("treering") != std::string::npos) {
    return fmt::format("it has no treering\n  next: install it there, as {} or on the PATH",
                       printable(own_path().string()));
  }
  if (exit.status == kExitWrongInput && complaints_.find("'agent'") != std::string::npos) {
    return "it has an older treering\n  next: install one version on all hosts";
  }
  if (!by_ssh || exit.status != kSshFailed) return cause;
  if (host_.port != 0 && complaints_.find("connect to host") != std::string::npos) {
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
  children_.collect(carrier_);
  for (const auto& [task, pid] : running_) loss.dead.push_back({task, 0, SIGKILL, pid});
  for (const auto& [task, start] : unstarted_) loss.unstarted.push_back(task);
  if (!stopping_) host_events_.on_loss(loss);
}

}  // namespace treering
