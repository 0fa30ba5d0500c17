#include "scenario.h"

#include <algorithm>
#include <list>

#include "base/overloaded.h"
#include "process.h"

namespace treering::simulation {
namespace {

constexpr double kLongestJob = 600;
constexpr std::uint32_t kRestarts = 50;

enum class Fault : std::uint8_t {
  kKill,
  kKillSeveral,
  kFreeze,
  kBreakLinks,
  kResetConnection,
  kPartition,
  kStallTracker,
  kKillTracker,  // the last two need a tracker that was started by hand
  kTwin,
};

class Scenario {
 public:
  Scenario(std::uint64_t seed, const Planner& planner) : world_{std::mt19937_64(seed), planner} {
    program_ = {.workers = 2 + world_.below(world_.chance(0.1) ? 63 : 7),
                .set_up_calls = world_.below(3),
                .steps = 1 + world_.below(4),
                .calls_in_step = 1 + world_.below(3),
                .has_local = world_.chance(0.5),
                .shrinks = world_.chance(0.3)};
    expected_ = program_.results();
    options_ = {static_cast<std::uint32_t>(program_.workers), kTimeouts};
    if (program_.shrinks) options_.min_workers = 1;
    if (world_.chance(0.4)) options_.max_restarts = program_.shrinks ? world_.below(2) : kRestarts;
    faults_left_ = world_.below(7);
    attempts_.resize(program_.workers);
    world_.note(fmt::format("{} workers, launched: {}, local state: {}, shrinks: {}",
                            program_.workers, launched(), program_.has_local, program_.shrinks));
  }

  Outcome run() {
    Outcome outcome{.workers = program_.workers};
    try {
      start_tracker();
      for (std::uint32_t task = 0; task < program_.workers; ++task) start_later(task, 1);
      while (!over()) step();
      outcome.violation = unexcused_failure();
    } catch (const std::exception& error) {
      outcome.violation = error.what();
    }
    outcome.finished = finished_;
    outcome.faults = faults_.size();
    outcome.trace = std::move(world_.trace);
    return outcome;
  }

 private:
  bool launched() const { return options_.max_restarts.has_value(); }
  bool over() const { return processes_.empty() && (ended_ || (!tracker_ && !tracker_returns_)); }

  void step() {
    world_.now += Tracker::kTickSeconds;
    if (world_.now > kLongestJob) throw Violation("the job did not end");
    if (faults_left_ > 0 && !ended_ && !processes_.empty() && world_.chance(0.04)) inject();
    if (world_.now >= partition_until_) world_.cut_off.assign(world_.cut_off.size(), false);
    if (tracker_returns_ && world_.now >= *tracker_returns_) start_tracker();
    while (!starts_.empty() && starts_.begin()->first <= world_.now) {
      start(starts_.extract(starts_.begin()).mapped());
    }
    for (Process& process : processes_) process.step();
    if (world_.now < tracker_stalled_until_) return;
    if (tracker_) serve();
    processes_.remove_if([&](const Process& process) {
      if (!process.alive()) note_exit(process);
      return !process.alive();
    });
  }

  void start_tracker() {
    tracker_.emplace(options_, world_.random(), world_.clock());
    tracker_returns_.reset();
    world_.tracker_listens = true;
  }

  void stop_tracker() {
    world_.tracker_listens = false;
    for (const auto& connection : std::exchange(world_.connections, {})) {
      connection->tracker_closed = true;
    }
  }

  void start_later(std::uint32_t task, double seconds) {
    starts_.emplace(world_.now + world_.up_to(seconds), task);
  }

  void start(std::uint32_t task) {
    if (ended_) return;
    world_.note(fmt::format("task {} starts", task));
    world_.cut_off.push_back(false);
    const message::Join self{.version = std::string(version()),
                             .task = task,
                             .attempt = attempts_[task],
                             .pid = static_cast<std::int32_t>(world_.cut_off.size()),
                             .process = world_.random(),
                             .can_shrink = program_.shrinks};
    processes_.emplace_back(world_, program_, expected_, self, world_.cut_off.size() - 1);
  }

  void note_exit(const Process& process) {
    const std::uint32_t task = process.self().task;
    const int status = process.status().value();
    finished_ |= status == 0;
    if (status != 0 && !ended_) ++losses_;
    if (launched()) {
      return handle(
          event::Exited{task, std::max(status, 0), std::max(-status, 0), process.self().pid});
    }
    const auto runs = [&](const Process& other) {
      return other.alive() && other.self().task == task;
    };
    if (finished_ || (!tracker_ && !tracker_returns_) || std::ranges::any_of(processes_, runs))
      return;
    start_later(task, program_.shrinks && world_.chance(0.5) ? 1.3 * kTimeouts.rejoin : 2);
  }

  void serve() {
    for (const auto& connection : std::vector(world_.connections)) {
      if (world_.cut_off[connection->host]) continue;
      auto& queue = connection->to_tracker;
      while (!connection->tracker_closed && !queue.empty() && world_.chance(0.8)) {
        handle(event::Received{connection->id, queue.front()});
        queue.pop_front();
      }
      if (connection->worker_closed && queue.empty() &&
          !std::exchange(connection->tracker_closed, true)) {
        handle(event::Disconnected{connection->id, "its connection closed"});
      }
    }
    std::erase_if(world_.connections, [](const auto& gone) { return gone->tracker_closed; });
    handle(event::Tick{});
    if (ended_ && world_.now > *ended_ + 2) stop_tracker();
  }

  Connection* find(ConnectionId id) {
    const auto found = std::ranges::lower_bound(world_.connections, id, {}, &Connection::id);
    const bool open =
        found != world_.connections.end() && (*found)->id == id && !(*found)->tracker_closed;
    return open ? found->get() : nullptr;
  }

  void handle(const Event& event) {
    const Overloaded perform{
        [&](const action::Send& send) {
          if (Connection* connection = find(send.to)) connection->to_worker.push_back(send.message);
        },
        [&](const action::Close& close) {
          if (Connection* connection = find(close.connection)) connection->tracker_closed = true;
        },
        [](const action::Print& /*print*/) {},
        [&](const action::Notify& notify) { world_.note("tracker: " + notify.text); },
        [&](const action::Kill& kill) {
          for (Process& process : processes_) {
            if (process.self().task == kill.task) process.kill();
          }
        },
        [&](const action::Restart& restart) {
          attempts_[restart.task] = restart.attempt;
          start_later(restart.task, 1);
        },
        [&](const action::End& end) {
          ended_ = world_.now;
          finished_ |= !end.failure;
          failure_ = end.failure ? end.failure->message : "";
          world_.note("tracker ends the job: " + failure_);
        }};
    for (const Action& decided : tracker_.value().step(event, world_.clock()))
      std::visit(perform, decided);
  }

  Process& anyone() {
    return *std::next(processes_.begin(),
                      static_cast<std::ptrdiff_t>(world_.below(processes_.size())));
  }

  void inject() {
    --faults_left_;
    const Fault fault = faults_.emplace_back(static_cast<Fault>(world_.below(launched() ? 7 : 9)));
    Process& victim = anyone();
    const double until = world_.now + world_.up_to(3 * kTimeouts.silence);
    world_.note(fmt::format("fault {} at task {}, until {:.1f}", static_cast<int>(fault),
                            victim.self().task, until));
    switch (fault) {
      case Fault::kKill: return victim.kill();
      case Fault::kKillSeveral:
        for (std::size_t left = 2 + world_.below(program_.workers); left > 0; --left)
          anyone().kill();
        return;
      case Fault::kFreeze: victim.frozen_until = until; return;
      case Fault::kBreakLinks:
        for (const auto& [generation, links] : world_.links) links->broken = true;
        return;
      case Fault::kResetConnection: return victim.reset_connection();
      case Fault::kPartition: {
        const double share = world_.up_to(1.3);
        for (auto&& host : world_.cut_off) host = world_.chance(share);
        partition_until_ = until;
        return;
      }
      case Fault::kStallTracker: tracker_stalled_until_ = until; return;
      case Fault::kKillTracker:
        if (!tracker_) return;
        tracker_.reset();
        stop_tracker();
        tracker_returns_ = world_.chance(0.9) ? std::optional(until) : std::nullopt;
        return;
      case Fault::kTwin: return start_later(victim.self().task, 1);
    }
  }

  std::string unexcused_failure() const {
    const auto says = [&](const char* text) { return failure_.find(text) != std::string::npos; };
    const auto had = [&](Fault fault) { return std::ranges::count(faults_, fault); };
    // A tracker that missed the end may still give up on workers that have finished and left.
    const bool cut = had(Fault::kKillTracker) + had(Fault::kPartition) +
                         had(Fault::kResetConnection) + had(Fault::kStallTracker) +
                         had(Fault::kFreeze) >
                     0;
    const bool left = says("did not join") || says("not replaced") || says("exited with status 0");
    const bool excused =
        (finished_ && (failure_.empty() || (cut && left) || says("after the job's last"))) ||
        (!tracker_ && failure_.empty()) || (says("local state") && losses_ > kReplicas) ||
        (says("times in a row") &&
         had(Fault::kPartition) + had(Fault::kFreeze) + had(Fault::kBreakLinks) / 4 > 0) ||
        (program_.shrinks && (says("no restarts left") || left) && losses_ >= program_.workers);
    return excused ? "" : "the job failed: " + failure_;
  }

  World world_;
  Program program_;
  std::vector<std::uint64_t> expected_;
  TrackerOptions options_;

  std::optional<Tracker> tracker_;
  std::optional<double> tracker_returns_;
  std::list<Process> processes_;
  std::multimap<double, std::uint32_t> starts_;
  std::vector<std::uint32_t> attempts_;

  std::size_t faults_left_ = 0;
  std::vector<Fault> faults_;
  double partition_until_ = 0;
  double tracker_stalled_until_ = 0;

  std::size_t losses_ = 0;
  bool finished_ = false;
  std::optional<double> ended_;
  std::string failure_;
};

}  // namespace

Outcome run_scenario(std::uint64_t seed, const Planner& planner) {
  return Scenario(seed, planner).run();
}

}  // namespace treering::simulation
