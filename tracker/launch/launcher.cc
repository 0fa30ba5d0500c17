#include "tracker/launch/launcher.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>

#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "net/addresses.h"
#include "tracker/launch/local_workers.h"
#include "tracker/launch/remote_workers.h"
#include "tracker/server/server.h"

namespace treering {
namespace {

// Workers that write a checkpoint after SIGTERM get this long before SIGKILL.
constexpr double kCheckpointGraceSeconds = 26;
constexpr double kMinLeaseSeconds = 5;
constexpr std::size_t kMaxDescriptors = 1U << 16;

Address tracker_address(const LaunchOptions& options) {
  if (!options.tracker_host.empty()) return {options.tracker_host, 0};
  const auto is_on_loopback = [](const Host& host) {
    return host.is_local() || is_loopback(host.name.substr(host.name.rfind('@') + 1));
  };
  return {std::ranges::all_of(options.hosts, is_on_loopback) ? "127.0.0.1" : "", 0};
}

// Prefers $PWD to the resolved path, because a symbolic link is more likely to exist on other hosts
// too.
std::string working_folder() {
  std::error_code error;
  const std::filesystem::path named = environment_variable("PWD").value_or("");
  if (named.is_absolute() && std::filesystem::equivalent(named, ".", error)) return named;
  const std::filesystem::path real = std::filesystem::current_path(error);
  if (error) fail("cannot tell the working folder: {}; give --workdir", error.message());
  return real;
}

void check_folder(const std::string& folder) {
  std::error_code ignored;
  if (folder.empty() || std::filesystem::is_directory(folder, ignored)) return;
  refuse("--workdir is {}, which is no folder on this machine", printable(folder));
}

bool is_passed_on(std::string_view entry) {
  constexpr std::array kStarts = {"TREERING_",
                                  "NCCL_",
                                  "OMP_",
                                  "PATH=",
                                  "LD_LIBRARY_PATH=",
                                  "PYTHONPATH=",
                                  "PYTHONUNBUFFERED=",
                                  "VIRTUAL_ENV=",
                                  "CONDA_PREFIX="};
  // TREERING_ADVERTISE is the address of one host, so it would be wrong on the others.
  return !entry.starts_with("TREERING_ADVERTISE=") &&
         std::ranges::any_of(kStarts, [&](const char* start) { return entry.starts_with(start); });
}

// Returns the environment variables that all workers of a job get, on any host.
Environment job_variables(const LaunchOptions& options, const Address& tracker,
                          const std::string& token) {
  Environment variables = options.variables;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (is_passed_on(text)) variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  // Histograms are large messages, for which NCCL's ring algorithm moves the fewest bytes.
  if (variables["NCCL_ALGO"].empty()) variables["NCCL_ALGO"] = "Ring";
  variables["DMLC_TRACKER_URI"] = tracker.host;
  variables["DMLC_TRACKER_PORT"] = std::to_string(tracker.port);
  variables["DMLC_NUM_WORKER"] = std::to_string(options.job.workers);
  variables["DMLC_ROLE"] = "worker";
  variables["TREERING_TOKEN"] = token;
  variables["TREERING_LAUNCHED"] = "1";
  if (!options.folder.empty()) variables["PWD"] = options.folder;
  return variables;
}

class Launcher {
 public:
  Launcher(Program program, const LaunchOptions& options)
      : program_(std::move(program)),
        options_(options),
        hosts_(options.hosts.size()),
        host_of_task_(place_tasks(options.hosts, options.job.workers)),
        attempts_(host_of_task_.size()),
        server_(reactor_, console_, tracker_address(options), Token(secret_), options.job,
                {.on_end = [this](const std::optional<Failure>& failure) { end(failure); },
                 .kill = [this](auto kill) { kill_task(kill.task); },
                 .restart = [this](auto restart) { restart_task(restart.task, restart.attempt); }}),
        variables_(job_variables(
            options, {host_to_announce(server_.address()), server_.address().port}, secret_)) {
    program_.folder = options.folder;
  }

  int run() {
    reactor_.on_signals(stop_signals(), [this](int signal) { interrupt(signal); });
    reactor_.every(kPollSeconds, [this] {
      if (!status_ || !console_.is_idle()) return;
      if (std::ranges::all_of(all_workers_, &Workers::is_idle)) reactor_.stop();
    });
    // No worker starts before all hosts have passed the check.
    for (const std::size_t host : host_of_task_) {
      if (!options_.hosts[host].is_local()) unchecked_.insert(host);
      workers_on(host);
    }
    if (unchecked_.empty()) start_all();
    reactor_.run();
    if (status_ == 0 && console_.error() != 0) {
      fail("cannot write the workers' output: {}", system_message(console_.error()));
    }
    return status_.value_or(kExitFailed);
  }

 private:
  struct HostState {
    Workers* workers = nullptr;  // null while there is no connection
    bool gone = false;
  };

  Workers& workers_on(std::size_t host) {
    if (hosts_[host].workers != nullptr) return *hosts_[host].workers;
    const Workers::Events events{
        .on_output = [this](auto stream,
                            const auto& text) { console_.write(stream, without_escapes(text)); },
        .on_exit = [this](const event::Exited& exit) { server_.note_exit(exit); },
        .is_paused = [this] { return console_.is_backed_up(); }};
    if (options_.hosts[host].is_local()) {
      check_folder(program_.folder);
      all_workers_.push_back(std::make_unique<LocalWorkers>(reactor_, children_, program_, events));
    } else {
      all_workers_.push_back(connect(host, events));
    }
    return *(hosts_[host].workers = all_workers_.back().get());
  }

  std::unique_ptr<Workers> connect(std::size_t host, const Workers::Events& events) {
    allow_descriptors(kMaxDescriptors);  // each remote host needs three pipes
    agent::Setup setup{program_, std::max(options_.job.timeouts.silence, kMinLeaseSeconds),
                       seconds_to_stop()};
    if (setup.program.folder.empty()) setup.program.folder = working_folder();
    const RemoteWorkers::HostEvents host_events{
        .on_ready = [this, host] { on_host_checked(host); },
        .on_refusal =
            [this, host](const Failure& failure) {
              abort({failure.status, fmt::format("on {}: {}", name(host), failure.message)});
            },
        .on_loss = [this, host](const RemoteWorkers::Loss& loss) { on_host_lost(host, loss); }};
    return std::make_unique<RemoteWorkers>(reactor_, children_, options_.hosts[host], options_.ssh,
                                           setup, events, host_events);
  }

  void on_host_checked(std::size_t host) {
    if (unchecked_.erase(host) == 0 || !unchecked_.empty()) return;
    if (failed_check_) return stop(kExitFailed);
    start_all();
  }

  void start_all() {
    started_ = true;
    for (std::uint32_t task = 0; task < host_of_task_.size(); ++task) start(task);
  }

  void start(std::uint32_t task) {
    if (!status_ && hosts_[host_of_task_[task]].gone) move_to_another_host(task);
    if (status_) return;
    Environment variables = variables_;
    variables["DMLC_TASK_ID"] = std::to_string(task);
    variables["DMLC_NUM_ATTEMPT"] = std::to_string(attempts_[task]);
    if (!options_.gpus.empty()) variables["TREERING_GPUS"] = std::to_string(options_.gpus[task]);
    workers_on(host_of_task_[task]).start(task, variables);
  }

  void restart_task(std::uint32_t task, std::uint32_t attempt) {
    attempts_[task] = attempt;
    start(task);
  }

  void kill_task(std::uint32_t task) {
    if (Workers* const workers = hosts_[host_of_task_[task]].workers) workers->kill(task);
  }

  // Chooses the host with the most free slots, or else the least oversubscribed one.
  void move_to_another_host(std::uint32_t task) {
    std::vector<std::int64_t> room;
    room.reserve(hosts_.size());
    for (std::size_t host = 0; host < hosts_.size(); ++host) {
      room.push_back(hosts_[host].gone ? INT32_MIN : std::int64_t{options_.hosts[host].slots});
    }
    for (const std::size_t host : host_of_task_) --room[host];
    const auto best = static_cast<std::size_t>(std::ranges::max_element(room) - room.begin());
    if (hosts_[best].gone) {
      return abort({kExitFailed, fmt::format("no host is left for rank {}", task)});
    }
    notify(fmt::format("rank {} moves from {} to {}", task, name(host_of_task_[task]), name(best)));
    host_of_task_[task] = best;
  }

  // If the host was running workers, restarting them connects to it again. A host that is lost
  // before it has started any worker is given up.
  void on_host_lost(std::size_t host, const RemoteWorkers::Loss& loss) {
    hosts_[host].workers = nullptr;
    if (!started_) {
      console_.write(Console::Stream::kErrors,
                     error_line(fmt::format("cannot use {}: {}", name(host), loss.cause)));
      failed_check_ = true;
      return on_host_checked(host);
    }
    hosts_[host].gone = !loss.had_workers;
    notify(fmt::format("{} {}: {}", hosts_[host].gone ? "giving up on" : "lost the connection to",
                       name(host), loss.cause));
    for (const std::uint32_t task : loss.unstarted) start(task);
    for (const event::Exited& exit : loss.dead) server_.note_exit(exit);
  }

  void interrupt(int signal) {
    if (std::exchange(interrupted_, true)) return reactor_.stop();
    notify(fmt::format("stopping after signal {}", signal));
    server_.halt();
    stop(kExitAfterSignal + signal);
    // This deadline applies even if the output is blocked because nobody reads it.
    reactor_.after(seconds_to_stop() + kDrainSeconds, [this] { reactor_.stop(); });
  }

  // Ends the job for a failure that the launcher found, and the tracker does not know of.
  void abort(const Failure& failure) {
    server_.halt();
    if (!status_) end(failure);
  }

  void end(const std::optional<Failure>& failure) {
    if (failure) console_.write(Console::Stream::kErrors, error_line(failure->message));
    stop(failure ? failure->status : 0);
  }

  void stop(int status) {
    status_ = status;
    for (const auto& workers : all_workers_) {
      workers->stop(status == 0 ? std::nullopt : std::optional(seconds_to_stop()));
    }
  }

  double seconds_to_stop() const {
    const auto saves = [](const std::string& word) {
      return word.find("--checkpoint-dir") != std::string::npos;
    };
    return server_.workers_save_on_stop() || std::ranges::any_of(program_.words, saves)
               ? kCheckpointGraceSeconds
               : kGraceSeconds;
  }

  void notify(const std::string& text) {
    console_.write(Console::Stream::kErrors, notice_line(text));
  }

  std::string name(std::size_t host) const { return "host " + options_.hosts[host].text(); }

  ChildProcesses children_;
  Console console_;
  Reactor reactor_;
  Program program_;
  const LaunchOptions& options_;
  std::vector<HostState> hosts_;
  std::vector<std::size_t> host_of_task_;  // indexes into hosts_
  std::vector<std::uint32_t> attempts_;
  std::vector<std::unique_ptr<Workers>> all_workers_;  // including those of lost connections
  std::set<std::size_t> unchecked_;
  std::string secret_ = random_hex(32);
  TrackerServer server_;
  Environment variables_;
  std::optional<int> status_;
  bool failed_check_ = false;
  bool started_ = false;
  bool interrupted_ = false;
};

}  // namespace

int launch_job(const Program& program, const LaunchOptions& options) {
  return Launcher(program, options).run();
}

}  // namespace treering
