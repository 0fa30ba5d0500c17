#include "tracker/launch/launcher.h"

#include <algorithm>
#include <filesystem>
#include <memory>

#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "net/addresses.h"
#include "tracker/launch/local_workers.h"
#include "tracker/launch/remote_workers.h"
#include "tracker/launch/worker_variables.h"
#include "tracker/server/server.h"

namespace treering {
namespace {

// After SIGTERM, for workers that then write a checkpoint.
constexpr double kSavingSeconds = 26;
constexpr double kShortestLease = 5;
constexpr std::size_t kMostDescriptors = 1U << 16;

Address where_to_listen(const LaunchOptions& options) {
  if (!options.tracker_host.empty()) return {options.tracker_host, 0};
  const auto is_here = [](const Host& host) {
    return host.is_local() || is_loopback(host.name.substr(host.name.rfind('@') + 1));
  };
  return {std::ranges::all_of(options.hosts, is_here) ? "127.0.0.1" : "", 0};
}

// By the name under which the user entered it, which is the likelier to hold on other hosts.
std::string own_folder() {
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

class Launcher {
 public:
  Launcher(Program program, const LaunchOptions& options)
      : program_(std::move(program)),
        options_(options),
        sites_(options.hosts.size()),
        places_(place_tasks(options.hosts, options.job.workers)),
        attempts_(places_.size()),
        server_(reactor_, console_, where_to_listen(options), Token(secret_), options.job,
                {.on_end = [this](const std::optional<Failure>& failure) { end(failure); },
                 .kill = [this](auto kill) { kill_task(kill.task); },
                 .restart = [this](auto restart) { restart_task(restart.task, restart.attempt); }}),
        variables_(job_variables(
            options, {host_to_announce(server_.address()), server_.address().port}, secret_)) {
    program_.folder = options.folder;
  }

  int run() {
    reactor_.on_signals(stop_signals(), [this](int signal) { interrupt(signal); });
    reactor_.every(kTidySeconds, [this] {
      if (!status_ || !console_.is_idle()) return;
      if (std::ranges::all_of(all_workers_, &Workers::is_idle)) reactor_.stop();
    });
    // No worker starts before all hosts have passed the check.
    for (const std::size_t site : places_) {
      if (!options_.hosts[site].is_local()) unchecked_.insert(site);
      workers_on(site);
    }
    if (unchecked_.empty()) start_all();
    reactor_.run();
    if (status_ == 0 && console_.error() != 0) {
      fail("cannot write the workers' output: {}", system_message(console_.error()));
    }
    return status_.value_or(kExitFailed);
  }

 private:
  // What is known of one of the hosts.
  struct Site {
    Workers* workers = nullptr;  // while it is connected
    bool gone = false;
  };

  Workers& workers_on(std::size_t site) {
    if (sites_[site].workers != nullptr) return *sites_[site].workers;
    const Workers::Events events{
        .on_output = [this](auto stream,
                            const auto& text) { console_.write(stream, without_escapes(text)); },
        .on_exit = [this](const event::Exited& exit) { server_.note_exit(exit); },
        .is_paused = [this] { return console_.is_backed_up(); }};
    if (options_.hosts[site].is_local()) {
      check_folder(program_.folder);
      all_workers_.push_back(std::make_unique<LocalWorkers>(reactor_, children_, program_, events));
    } else {
      all_workers_.push_back(connect(site, events));
    }
    return *(sites_[site].workers = all_workers_.back().get());
  }

  std::unique_ptr<Workers> connect(std::size_t site, const Workers::Events& events) {
    allow_descriptors(kMostDescriptors);  // each host takes three
    agent::Setup setup{program_, std::max(options_.job.timeouts.silence, kShortestLease),
                       seconds_to_stop()};
    if (setup.program.folder.empty()) setup.program.folder = own_folder();
    const RemoteWorkers::HostEvents host_events{
        .on_ready = [this, site] { checked(site); },
        .on_refusal =
            [this, site](const Failure& failure) {
              abort({failure.status, fmt::format("on {}: {}", name(site), failure.message)});
            },
        .on_loss = [this, site](const RemoteWorkers::Loss& loss) { lose(site, loss); }};
    return std::make_unique<RemoteWorkers>(reactor_, children_, options_.hosts[site], options_.ssh,
                                           setup, events, host_events);
  }

  void checked(std::size_t site) {
    if (unchecked_.erase(site) == 0 || !unchecked_.empty()) return;
    if (failed_check_) return stop(kExitFailed);
    start_all();
  }

  void start_all() {
    under_way_ = true;
    for (std::uint32_t task = 0; task < places_.size(); ++task) start(task);
  }

  void start(std::uint32_t task) {
    if (!status_ && sites_[places_[task]].gone) move(task);
    if (status_) return;
    workers_on(places_[task])
        .start(task, task_variables(variables_, options_, task, attempts_[task]));
  }

  void restart_task(std::uint32_t task, std::uint32_t attempt) {
    attempts_[task] = attempt;
    start(task);
  }

  void kill_task(std::uint32_t task) {
    if (Workers* const workers = sites_[places_[task]].workers) workers->kill(task);
  }

  // To the host that has the most room, or is the least overfull.
  void move(std::uint32_t task) {
    std::vector<std::int64_t> room;
    room.reserve(sites_.size());
    for (std::size_t site = 0; site < sites_.size(); ++site) {
      room.push_back(sites_[site].gone ? INT32_MIN : std::int64_t{options_.hosts[site].slots});
    }
    for (const std::size_t site : places_) --room[site];
    const auto best = static_cast<std::size_t>(std::ranges::max_element(room) - room.begin());
    if (sites_[best].gone) {
      return abort({kExitFailed, fmt::format("no host is left for rank {}", task)});
    }
    notify(fmt::format("rank {} moves from {} to {}", task, name(places_[task]), name(best)));
    places_[task] = best;
  }

  // A host that was at work is called again. One that cannot be reached then is given up.
  void lose(std::size_t site, const RemoteWorkers::Loss& loss) {
    sites_[site].workers = nullptr;
    if (!under_way_) {
      console_.write(Console::Stream::kErrors,
                     error_line(fmt::format("cannot use {}: {}", name(site), loss.cause)));
      failed_check_ = true;
      return checked(site);
    }
    sites_[site].gone = !loss.had_workers;
    notify(fmt::format("{} {}: {}", sites_[site].gone ? "giving up on" : "lost the connection to",
                       name(site), loss.cause));
    for (const std::uint32_t task : loss.unstarted) start(task);
    for (const event::Exited& exit : loss.dead) server_.note_exit(exit);
  }

  void interrupt(int signal) {
    if (std::exchange(interrupted_, true)) return reactor_.stop();
    notify(fmt::format("stopping after signal {}", signal));
    server_.halt();
    stop(kExitAfterSignal + signal);
    // Even if nobody reads our output.
    reactor_.after(seconds_to_stop() + kDrainSeconds, [this] { reactor_.stop(); });
  }

  // For a failure of which the tracker does not know.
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
    return std::ranges::any_of(program_.words, saves) ? kSavingSeconds : kGraceSeconds;
  }

  void notify(const std::string& text) {
    console_.write(Console::Stream::kErrors, notice_line(text));
  }

  std::string name(std::size_t site) const { return "host " + options_.hosts[site].text(); }

  ChildProcesses children_;
  Console console_;
  Reactor reactor_;
  Program program_;
  const LaunchOptions& options_;
  std::vector<Site> sites_;
  std::vector<std::size_t> places_;  // by task
  std::vector<std::uint32_t> attempts_;
  std::vector<std::unique_ptr<Workers>> all_workers_;  // those of lost connections too
  std::set<std::size_t> unchecked_;
  std::string secret_ = random_hex(32);
  TrackerServer server_;
  Environment variables_;
  std::optional<int> status_;
  bool failed_check_ = false;
  bool under_way_ = false;
  bool interrupted_ = false;
};

}  // namespace

int launch_job(const Program& program, const LaunchOptions& options) {
  return Launcher(program, options).run();
}

}  // namespace treering
