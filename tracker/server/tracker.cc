#include "tracker/server/tracker.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/overloaded.h"

namespace treering {
namespace {

// A longer gap between events means that the tracker itself was stopped or starved of CPU. The
// workers' heartbeats are then waiting unread in the sockets, so the gap must not count as silence.
constexpr double kMaxStepSeconds = 5 * Tracker::kTickSeconds;
constexpr int kMaxBreaksWithoutLoss = 5;
constexpr double kPauseStep = 0.1;
constexpr double kLongestPause = 2;
constexpr std::size_t kMaxTopics = 1024;

}  // namespace

Tracker::Tracker(TrackerOptions options, std::uint64_t id, Clock::time_point now)
    : options_(std::move(options)),
      id_(id),
      job_(id),
      members_(options_.workers),
      last_step_(now) {}

std::vector<Action> Tracker::step(const Event& event, Clock::time_point now) {
  now_ += std::min(seconds_between(last_step_, now), kMaxStepSeconds);
  last_step_ = now;
  if (!ended_) {
    std::visit([this](const auto& happened) { on(happened); }, event);
  } else if (const auto* late = std::get_if<event::Received>(&event); late != nullptr) {
    if (tasks_.contains(late->from)) show(late->message);
    if (failure_) answer_after_failure(*late, *failure_);
  }
  return std::exchange(actions_, {});
}

void Tracker::answer_after_failure(const event::Received& late, const Failure& failure) {
  const auto* const request = std::get_if<message::Join>(&late.message);
  // A task that has joined before now belongs to the next job, whose tracker is not up yet. It will
  // connect again.
  if (options_.in_task_0 && request != nullptr && !request->standing &&
      request->task < members_.size() && members_[request->task].joins++ > 0) {
    return disconnect(late.from);
  }
  send(late.from, message::Failed{failure});
}

bool Tracker::has_tasks_to_tell() const {
  return failed_at_start_ && options_.in_task_0 &&
         std::ranges::count(members_, 0U, &Member::joins) > 0;
}

void Tracker::on(const event::Received& received) {
  if (const auto known = tasks_.find(received.from); known != tasks_.end()) {
    Member& member = members_[known->second];
    member.heard = member.last_message = last_heard_ = now_;
    return receive(known->second, received.message);
  }
  forget_contender(received.from);
  if (const auto* request = std::get_if<message::Join>(&received.message)) {
    on_join_request(received.from, *request);
  } else {
    if (std::holds_alternative<message::Ask>(received.message)) send(received.from, status());
    disconnect(received.from);
  }
}

void Tracker::on(const event::Tick& /*tick*/) {
  check_isolation();
  for (std::uint32_t task = 0; task < members_.size() && !ended_; ++task) {
    const Member& member = members_[task];
    if (member.state == State::kAbsent) {
      check_absence(task);
    } else if (member.connected() || member.state == State::kExpected) {
      check_silence(task);
    }
  }
  if (!ended_) settle_contenders();
  if (!ended_) report_slow_workers();
  if (!ended_) report_late_workers();
  if (!ended_ && options_.logs_milestones) log_milestone();
  if (!ended_ && next_try_) advance();
}

void Tracker::receive(std::uint32_t task, const WorkerMessage& incoming) {
  Member& member = members_[task];
  const Overloaded handle{
      [](const message::Join& /*repeated*/) {},
      [](const message::Ask& /*not for members*/) {},
      [](const Progress& /*shown by TrackerServer*/) {},
      [](const message::SavesOnStop& /*noted by TrackerServer*/) {},
      [&](const message::Milestone& milestone) { on_milestone(milestone); },
      [&](const message::Heartbeat& heartbeat) { record_activity(member, heartbeat); },
      [&](const message::Broken& broken) {
        if (broken.generation != member.generation || work_done_) return;
        // A rank that has seen damage aborts its NCCL call, which can damage the others' results.
        if (generation_live_ || (broken.damaged && !break_is_damage_)) {
          break_cause_ = broken.cause;
          break_is_damage_ = broken.damaged;
        }
        // Occasional link failures do not stop a job that makes progress between them.
        if (broken.progressed) breaks_without_loss_ = 0;
        member.state = State::kWaiting;
        end_generation();
        advance();
      },
      [&](const message::Resumed& resumed) { on_resumed(task, resumed); },
      [&](const message::Line& /*output*/) { show(incoming); },
      [&](const message::Text& /*output*/) { show(incoming); },
      [&](const message::Notice& /*output*/) { show(incoming); },
      [&](const message::Finished& finished) {
        if (finished.generation != generation_ || !generation_live_) return;
        member.state = State::kFinished;
        advance();
      },
      [&](const message::ArchivePiece& piece) { write_archive(task, piece); },
      [&](const message::FetchArchive& request) { read_archive(task, request); },
      [&](const message::Failed& failed) { on_failure(task, failed.failure); }};
  std::visit(handle, incoming);
}

void Tracker::show(const WorkerMessage& incoming) {
  const Overloaded handle{
      [&](const message::Line& line) {
        if (line.number < lines_shown_) return;
        lines_shown_ = line.number + 1;
        actions_.emplace_back(action::Print{line.text + "\n"});
      },
      [&](const message::Text& text) { actions_.emplace_back(action::Print{text.text}); },
      [&](const message::Notice& notice) {
        if (topics_shown_.size() < kMaxTopics && topics_shown_.insert(notice.topic).second) {
          notify(notice.text);
        }
      },
      [](const auto& /*no output*/) {}};
  std::visit(handle, incoming);
}

// A worker that gives no position leaves it to another worker, or to a later message.
void Tracker::on_resumed(std::uint32_t task, const message::Resumed& resumed) {
  const bool has_survivor = std::ranges::any_of(members_, &Member::established);
  members_[task].established = true;
  members_[task].returning = false;
  if (resumed.generation != generation_ || !generation_live_) return;
  const bool has_position = !resumed.position.empty();
  if (broken_since_ && (has_position || !has_survivor)) {
    notify(fmt::format("recovered in {:.2f} s; {}", now_ - *broken_since_,
                       has_position ? "going on from " + resumed.position
                                    : "no worker survived, so the program starts from the top"));
    broken_since_.reset();
    awaits_position_ = !has_position;
  } else if (has_position && std::exchange(awaits_position_, false)) {
    notify("going on from " + resumed.position);
  }
}

void Tracker::end_generation() {
  if (!std::exchange(generation_live_, false)) return;
  broken_since_ = broken_since_.value_or(now_);
  send_to_all(message::GenerationOver{generation_});
}

void Tracker::advance() {
  const std::size_t exited = count(State::kExited);
  const std::size_t needed = members_.size() - count(State::kGivenUp);
  if (count(State::kWaiting) == needed) {
    if (may_reconnect()) start_generation();
  } else if (generation_live_ && count(State::kFinished) == needed) {
    work_done_ = true;
    generation_live_ = false;
    send_to_all(message::Done{});
  } else if (exited > 0 && first_join_ && !work_done_) {
    const auto gone = std::ranges::find(members_, State::kExited, &Member::state);
    fail_job({kExitFailed,
              fmt::format("{} exited with status 0 before the job was done\n  next: have every "
                          "worker run the same steps to the end",
                          name(static_cast<std::uint32_t>(gone - members_.begin())))});
  } else if (launched() ? exited == needed : work_done_ && tasks_.empty()) {
    ended_ = true;
    actions_.emplace_back(action::End{});
  }
}

// If links broke though no worker was lost, the network is at fault. The workers then reconnect
// with a growing backoff, and the job fails if that has not worked within the timeout.
bool Tracker::may_reconnect() {
  if (std::exchange(membership_changed_, false)) {
    breaks_without_loss_ = 0;
    return true;
  }
  if (next_try_) return now_ >= *next_try_;
  if (now_ - generation_start_ > 4 * options_.timeouts.silence) breaks_without_loss_ = 0;
  if (++breaks_without_loss_ == 1) {
    first_break_ = now_;
    record_fault(kAnyTask, break_cause_);
  }
  if (breaks_without_loss_ < kMaxBreaksWithoutLoss) {
    notify(break_cause_ + "; linking up again");
  } else if (now_ - first_break_ > options_.timeouts.silence) {
    fail_job(
        {kExitFailed, fmt::format("all workers are alive, but their links failed {} times in a "
                                  "row\n  cause: {}\n  next: check the network and firewalls "
                                  "between the workers",
                                  breaks_without_loss_, break_cause_)});
    return false;
  }
  next_try_ = now_ + std::min(kPauseStep * (breaks_without_loss_ - 1), kLongestPause);
  return now_ >= *next_try_;
}

void Tracker::start_generation() {
  if (generation_ == 0) sort_movable_workers();
  if (!agree_on_command()) return;
  generation_live_ = true;
  generation_start_ = next_log_ = now_;
  next_try_.reset();
  message::Assignment assignment{.job = job_,
                                 .tracker = id_,
                                 .generation = ++generation_,
                                 .lines_shown = lines_shown_,
                                 .job_seconds = now_ - job_start_,
                                 .faults = faults_,
                                 .may_shrink = may_shrink(),
                                 .reached = reached_,
                                 .archive_size = archive_size()};
  for (const Member& member : members_) {
    assignment.restarts += std::max(member.attempt, std::max(member.joins, 1U) - 1);
    if (member.connected()) assignment.peers.push_back(member.peer);
  }
  restarts_ = assignment.restarts = std::max(assignment.restarts, restarts_);
  for (Member& member : members_) {
    if (!member.connected()) continue;
    member.state = State::kWorking;
    member.generation = generation_;
    if (assignment.rank == 0) archivist_ = member.peer.task;
    send(member.connection, assignment);
    ++assignment.rank;
  }
}

void Tracker::fail_job(Failure failure) {
  ended_ = true;
  failure_ = std::move(failure);
  send_to_all(message::Failed{*failure_});
  actions_.emplace_back(action::End{failure_});
}

void Tracker::send(ConnectionId connection, TrackerMessage message) {
  actions_.emplace_back(action::Send{connection, std::move(message)});
}

void Tracker::send_to_all(const TrackerMessage& message) {
  for (const auto& [connection, task] : tasks_) send(connection, message);
}

bool Tracker::may_shrink() const {
  // A restarted tracker may find a job that has shrunk already.
  return (options_.min_workers > 0 && options_.min_workers < options_.workers) ||
         count(State::kGivenUp) > 0;
}

std::size_t Tracker::count(State state) const {
  return static_cast<std::size_t>(std::ranges::count(members_, state, &Member::state));
}

std::string Tracker::name(std::uint32_t task) const {
  const std::string& host = members_[task].peer.host_name;
  return fmt::format("rank {}{}{}", task, host.empty() ? "" : " on ", host);
}

}  // namespace treering
