#include "scenario.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <list>

#include "collective/history.h"
#include "programs.h"
#include "tracker_host.h"

namespace treering::simulation {
namespace {

constexpr double kLongestJob = 600;
constexpr std::size_t kMostSteps = 5'000'000;  // against a loop in which no time passes
constexpr std::uint32_t kRestarts = 50;
constexpr double kLingerSeconds = 2;

enum class Fault : std::uint8_t {
  kKill,
  kKillSeveral,
  kFreeze,
  kSlowDown,
  kFlipBit,
  kResetLinks,
  kResetTrackerLink,
  kPartition,
  kStallTracker,
  kKillTracker,  // the last two need a tracker that was started by hand
  kTwin,
};

constexpr std::array kFaultNames = {"kill",
                                    "kill several",
                                    "freeze",
                                    "slow down",
                                    "flip a bit",
                                    "reset links",
                                    "reset the tracker's link",
                                    "partition",
                                    "stall the tracker",
                                    "kill the tracker",
                                    "twin"};

JobConfig blank_job() {
  return {.token = Token(""),
          .connect_timeout = kTimeouts.rejoin,
          .machine = 0,
          .wish = LinkWish::kTcp,
          .cores = {"simulated", {1}}};
}

class Scenario {
 public:
  explicit Scenario(std::uint64_t seed) : world_(seed), trains_(world_.chance(0.3)) {
    const std::size_t workers = 2 + world_.below(!trains_ && world_.chance(0.03) ? 63 : 6);
    program_ = trains_ ? training_program()
                       : summing_program({workers, world_.below(3), 1 + world_.below(4),
                                          1 + world_.below(3), world_.chance(0.5)});
    balances_ = trains_ && world_.chance(0.2);
    if (balances_) program_ = balanced_training_program(moves_);
    options_ = {static_cast<std::uint32_t>(workers), kTimeouts};
    if (trains_ && world_.chance(0.7)) options_.min_workers = 1;
    if (world_.chance(0.4))
      options_.max_restarts = shrinks() ? static_cast<std::uint32_t>(world_.below(2)) : kRestarts;
    faults_left_ = world_.below(7);
    attempts_.resize(workers);
    world_.note(fmt::format("{} workers, launched: {}, trains: {}, shrinks: {}", workers,
                            launched(), trains_, shrinks()));
  }

  Outcome run() {
    start_tracker();
    for (std::uint32_t task = 0; task < options_.workers; ++task) start_later(task, 1);
    plan_next_fault();
    for (std::size_t steps = 0; violation_.empty() && !is_over() && world_.step(); ++steps) {
      if (world_.seconds() > kLongestJob || steps > kMostSteps) violation_ = "the job did not end";
    }
    Outcome outcome{.violation = violation_.empty() ? unexcused_failure() : violation_,
                    .finished = finished_,
                    .trained = finished_ && trains_,
                    .workers = options_.workers,
                    .faults = faults_.size(),
                    .flips = wires_.flips(),
                    .moves = moves_,
                    .trace = world_.trace()};
    ended_ = true;
    for (Process& process : processes_) process.kill();
    stop_tracker();
    while (world_.step()) {
    }
    return outcome;
  }

 private:
  bool launched() const { return options_.max_restarts.has_value(); }
  bool shrinks() const { return options_.min_workers > 0; }
  bool is_over() const { return running_.empty() && (ended_ || tracker_is_gone_); }

  void start_tracker() {
    if (ended_) return;
    const TrackerHost::Hooks hooks{.kill =
                                       [this](const action::Kill& kill) {
                                         for (Process* const process : std::vector(running_)) {
                                           if (process->task() == kill.task) process->kill();
                                         }
                                       },
                                   .restart =
                                       [this](const action::Restart& restart) {
                                         attempts_[restart.task] = restart.attempt;
                                         start_later(restart.task, 1);
                                       },
                                   .end = [this](const action::End& end) { on_end(end.failure); }};
    tracker_ = &trackers_.emplace_back(world_, wires_, hosts_.emplace_back(), options_, hooks);
  }

  void stop_tracker() {
    if (tracker_ != nullptr) wires_.bury(std::exchange(tracker_, nullptr)->host());
  }

  void on_end(const std::optional<Failure>& failure) {
    ended_ = true;
    finished_ |= !failure;
    // A frozen process whose twin has taken its place is lost, though it has yet to exit.
    if (running_.size() > options_.workers) losses_ += running_.size() - options_.workers;
    failure_ = failure ? failure->message : "";
    world_.note("tracker ends the job: " + failure_);
    world_.at(world_.in(kLingerSeconds), nullptr, [this] { stop_tracker(); });
  }

  void start_later(std::uint32_t task, double seconds) {
    world_.at(world_.in(world_.up_to(seconds)), nullptr, [this, task] { start(task); });
  }

  void start(std::uint32_t task) {
    if (ended_) return;
    world_.note(fmt::format("task {} starts", task));
    JobConfig job = blank_job();
    job.task = task;
    job.attempt = attempts_[task];
    job.machine = task;
    if (balances_) job.cores = {fmt::format("simulated {}", task), {1}};
    job.can_shrink = trains_;
    Host& host = hosts_.emplace_back();
    if (balances_ && world_.chance(0.3)) weaken(host);
    running_.push_back(&processes_.emplace_back(
        world_, wires_, host, job, program_,
        [this, task, &host](const Process::Exit& exit) { on_exit(task, host, exit); }));
  }

  // Rows then move off the host. One that is also paused often is set aside, and may return.
  void weaken(Host& host) {
    host.weak_until = world_.in(world_.up_to(40));
    if (world_.chance(0.5)) host.slow_until = host.weak_until;
  }

  void on_exit(std::uint32_t task, const Host& host, const Process::Exit& exit) {
    std::erase_if(running_, [&](Process* process) { return &process->host() == &host; });
    world_.note(fmt::format("task {} exits with {}: {}", task, exit.status, exit.error));
    if (exit.is_violation) violation_ = exit.error;
    const bool succeeded = exit.status == 0 && exit.signal == 0;
    finished_ |= succeeded;
    if (ended_) return;
    if (!succeeded) ++losses_;
    if (launched()) {
      // A launcher reads a process's last messages before it reports the exit.
      return world_.at(world_.in(0.1), &tracker_->host(), [this, task, exit] {
        tracker_->handle(event::Exited{task, exit.status, exit.signal, ::getpid()});
      });
    }
    if (finished_ || tracker_is_gone_ || std::ranges::count(running_, task, &Process::task) > 0)
      return;
    start_later(task, shrinks() && world_.chance(0.5) ? 1.3 * kTimeouts.rejoin : 2);
  }

  // A fault that follows a packet can land between two ranks' ends of one call.
  void plan_next_fault() {
    if (faults_left_ == 0) return;
    const Action strike = [this] {
      if (ended_) return;
      if (!running_.empty()) inject();
      plan_next_fault();
    };
    if (world_.chance(0.3))
      return world_.at(world_.in(world_.up_to(balances_ ? 15 : 3)), nullptr, strike);
    std::size_t packets = trains_ ? 150 : 25;
    if (balances_) packets *= 3;
    wires_.after_packets(1 + world_.below(packets * options_.workers), strike);
  }

  Process& anyone() { return *running_[world_.below(running_.size())]; }

  void inject() {
    --faults_left_;
    const std::size_t kind = world_.below(kFaultNames.size() - (launched() ? 2 : 0));
    Process& victim = anyone();
    const double seconds = world_.up_to(3 * kTimeouts.silence);
    const Clock::time_point until = world_.in(seconds);
    world_.note(
        fmt::format("FAULT {}: task {}, {:.1f} s", kFaultNames.at(kind), victim.task(), seconds));
    const Fault fault = faults_.emplace_back(static_cast<Fault>(kind));
    if (fault == Fault::kFreeze || fault == Fault::kPartition || fault == Fault::kStallTracker ||
        fault == Fault::kKillTracker)
      seconds_of_silence_ += seconds;
    switch (fault) {
      case Fault::kKill: return victim.kill();
      case Fault::kKillSeveral:
        for (std::size_t left = 2 + world_.below(running_.size()); left > 0 && !running_.empty();
             --left)
          anyone().kill();
        return;
      case Fault::kFreeze: victim.host().frozen_until = until; return;
      case Fault::kSlowDown: victim.host().slow_until = until; return;
      case Fault::kFlipBit: return wires_.flip_a_bit_in_the_next_packet();
      case Fault::kResetLinks: return wires_.reset_connections(victim.host(), false);
      case Fault::kResetTrackerLink: return wires_.reset_connections(victim.host(), true);
      case Fault::kPartition: return partition(until);
      case Fault::kStallTracker:
        if (tracker_ != nullptr) tracker_->host().frozen_until = until;
        return;
      case Fault::kKillTracker:
        if (tracker_ == nullptr) return;
        stop_tracker();
        tracker_is_gone_ = world_.chance(0.1);
        if (!tracker_is_gone_) world_.at(until, nullptr, [this] { start_tracker(); });
        return;
      case Fault::kTwin: return start_later(victim.task(), 1);
    }
  }

  // The tracker is never among the hosts that are cut off.
  void partition(Clock::time_point until) {
    const double share = world_.up_to(1.3);
    for (Process* const process : running_) process->host().is_cut_off = world_.chance(share);
    wires_.follow_partition();
    world_.at(until, nullptr, [this] {
      for (Host& host : hosts_) host.is_cut_off = false;
      wires_.follow_partition();
    });
  }

  std::string unexcused_failure() const {
    const auto says = [&](const char* text) { return failure_.find(text) != std::string::npos; };
    const auto had = [&](Fault fault) { return std::ranges::count(faults_, fault); };
    // A tracker that missed the end may still give up on workers that have finished and left.
    const bool cut = had(Fault::kKillTracker) + had(Fault::kPartition) +
                         had(Fault::kResetTrackerLink) + had(Fault::kStallTracker) +
                         had(Fault::kFreeze) >
                     0;
    const bool left = says("did not join") || says("not replaced") || says("exited with status 0");
    const bool excused =
        (finished_ && (failure_.empty() || (cut && left) || says("after the job's last"))) ||
        (tracker_is_gone_ && failure_.empty()) || (says("local state") && losses_ > kReplicas) ||
        ((says("is gone") || left) && seconds_of_silence_ > kTimeouts.rejoin) ||
        (says("5 times in a row") && had(Fault::kResetLinks) + had(Fault::kFlipBit) >= 5) ||
        (says("times in a row") && had(Fault::kPartition) + had(Fault::kFreeze) > 0) ||
        (shrinks() && (says("no restarts left") || left) && losses_ >= options_.workers);
    return excused ? "" : "the job failed: " + failure_;
  }

  World world_;
  Wires wires_{world_};
  bool trains_;
  bool balances_ = false;
  std::size_t moves_ = 0;
  Process::Program program_;
  TrackerOptions options_;

  // These keep the dead too, since the world's actions refer to them.
  std::list<Host> hosts_;
  std::list<TrackerHost> trackers_;
  std::list<Process> processes_;

  TrackerHost* tracker_ = nullptr;
  bool tracker_is_gone_ = false;  // for good
  std::vector<Process*> running_;
  std::vector<std::uint32_t> attempts_;

  std::size_t faults_left_ = 0;
  std::vector<Fault> faults_;
  double seconds_of_silence_ = 0;  // of all faults that keep the tracker and a worker apart
  std::size_t losses_ = 0;
  bool finished_ = false;
  bool ended_ = false;
  std::string failure_;
  std::string violation_;
};

}  // namespace

Outcome run_scenario(std::uint64_t seed) { return Scenario(seed).run(); }

}  // namespace treering::simulation
