#include "tracker/tracker.h"

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/overloaded.h"
#include "base/text.h"

namespace treering {
namespace {

// A longer gap between events means that the tracker itself was stopped or starved. Its workers'
// heartbeats are then still in the sockets, so that time must not count against them.
constexpr double kLongestStep = 5 * Tracker::kTickSeconds;
// How long a process that has closed its connection may take to say why and exit.
constexpr double kExitSeconds = 5;
constexpr int kMaxBreaksWithoutLoss = 5;
constexpr std::size_t kMaxTopics = 1024;

std::string describe_exit(const event::Exited& exited) {
  if (exited.signal == 0) return fmt::format("it exited with status {}", exited.status);
  const char* const name = ::sigabbrev_np(exited.signal);
  return fmt::format("it was killed by signal {} (SIG{})", exited.signal,
                     name != nullptr ? name : "RT");
}

}  // namespace

Tracker::Tracker(TrackerOptions options, std::uint64_t job, Clock::time_point now)
    : options_(options), job_(job), members_(options.workers), last_step_(now) {}

std::vector<Action> Tracker::step(const Event& event, Clock::time_point now) {
  now_ += std::min(seconds_between(last_step_, now), kLongestStep);
  last_step_ = now;
  if (!ended_) {
    std::visit([this](const auto& happened) { on(happened); }, event);
  } else if (const auto* late = std::get_if<event::Received>(&event); late != nullptr && failure_) {
    actions_.emplace_back(action::Send{late->from, message::Failed{*failure_}});
  }
  return std::exchange(actions_, {});
}

void Tracker::on(const event::Received& received) {
  if (const auto known = tasks_.find(received.from); known != tasks_.end()) {
    members_[known->second].heard = now_;
    receive(known->second, received.message);
  } else if (const auto* request = std::get_if<message::Join>(&received.message)) {
    join(received.from, *request);
  } else {
    actions_.emplace_back(action::Close{received.from});
  }
}

void Tracker::on(const event::Disconnected& disconnected) {
  const auto known = tasks_.find(disconnected.connection);
  if (known == tasks_.end()) return;
  if (!work_done_) return lose(known->second, disconnected.why);
  remove(known->second);
  advance();
}

void Tracker::on(const event::Exited& exited) {
  if (exited.signal == 0 && exited.status == 0) return on_clean_exit(exited.task);
  if (exited.signal == 0 && exited.status == kExitWrongInput) {
    return fail_job({kExitWrongInput, name(exited.task) + " refused its command or its input"});
  }
  if (!work_done_) return on_death(exited);
  // A script around the worker may have had more to do.
  if (exited.signal != SIGKILL || exited.pid != members_[exited.task].pid) {
    return fail_job({kExitFailed, fmt::format("{} failed after the job's last collective: {}",
                                              name(exited.task), describe_exit(exited))});
  }
  actions_.emplace_back(action::Notify{
      fmt::format("{} was killed after the work was done; nothing is lost", name(exited.task))});
  on_clean_exit(exited.task);
}

void Tracker::on(const event::Tick& /*tick*/) {
  for (std::uint32_t task = 0; task < members_.size() && !ended_; ++task) {
    Member& member = members_[task];
    if (member.state == State::kAbsent) {
      check_absence(task);
    } else if (member.state != State::kExited && now_ - member.heard > options_.timeouts.silence) {
      const std::string why = fmt::format("it sent nothing for {:g} s", options_.timeouts.silence);
      dismiss(member.connection, {kExitFailed, "the tracker evicted this worker: " + why});
      lose(task, why);
      kill(task);
    }
  }
}

void Tracker::check_absence(std::uint32_t task) {
  const Member& member = members_[task];
  if (work_done_) return;
  if (member.lost_because) {
    if (now_ - member.heard > kExitSeconds) kill(task);
    return;
  }
  // A launcher may run programs that never join. They may take as long as they like.
  if (launched() && !first_join_) return;
  if (now_ - std::max(member.heard, first_join_.value_or(0)) <= options_.timeouts.rejoin) return;
  fail_job({kExitFailed,
            fmt::format("{} {} in {:g} s\n  next: start a worker with DMLC_TASK_ID={} sooner, or "
                        "raise --rejoin-timeout",
                        name(task), member.joins == 0 ? "did not join" : "was not replaced",
                        options_.timeouts.rejoin, task)});
}

std::optional<Failure> Tracker::objection_to(const message::Join& request) const {
  const auto wrong = [](std::string text) { return Failure{kExitWrongInput, std::move(text)}; };
  if (request.version != version()) {
    return wrong(fmt::format("this worker is treering {}, but the tracker is {}; use one version",
                             request.version, version()));
  }
  if (request.task >= options_.workers) {
    return wrong(fmt::format("DMLC_TASK_ID is {}, but this job's tasks are 0 to {}", request.task,
                             options_.workers - 1));
  }
  if (request.workers != 0 && request.workers != options_.workers) {
    return wrong(fmt::format("DMLC_NUM_WORKER is {}, but the tracker's job has {}", request.workers,
                             count_of(options_.workers, "worker")));
  }
  if (work_done_) return wrong("this job has finished; launch each training as a job of its own");
  if (launched() && request.attempt != members_[request.task].attempt) {
    return Failure{kExitFailed, "this worker has been replaced"};
  }
  return std::nullopt;
}

void Tracker::join(ConnectionId connection, const message::Join& request) {
  if (auto objection = objection_to(request)) return dismiss(connection, std::move(*objection));
  Member& member = members_[request.task];
  if (member.state != State::kAbsent && member.state != State::kExited) {
    // The newcomer wins: the other may be dead on a host that could not say so.
    const std::string why = fmt::format("another process joined as task {}", request.task);
    dismiss(member.connection, {kExitFailed, why});
    lose(request.task, why);
  }
  member = {.state = State::kWaiting,
            .connection = connection,
            .peer = request.peer,
            .heard = now_,
            .attempt = request.attempt,
            .joins = member.joins + 1,
            .pid = request.pid};
  tasks_[connection] = request.task;
  membership_changed_ = true;
  first_join_ = first_join_.value_or(now_);
  actions_.emplace_back(action::Send{connection, message::Welcome{options_.timeouts, launched()}});
  advance();
}

void Tracker::receive(std::uint32_t task, const WorkerMessage& incoming) {
  Member& member = members_[task];
  const Overloaded handle{
      [](const message::Join& /*again*/) {},
      [](const message::Heartbeat& /*heartbeat*/) {},
      [&](const message::Broken& broken) {
        if (broken.generation != generation_ || work_done_) return;
        if (generation_live_) break_cause_ = broken.cause;
        member.state = State::kWaiting;
        end_generation();
        advance();
      },
      [&](const message::Resumed& resumed) {
        member.established = true;
        if (resumed.generation != generation_ || !generation_live_ || !broken_since_) return;
        actions_.emplace_back(action::Notify{fmt::format("recovered in {:.2f} s; going on from {}",
                                                         now_ - *broken_since_, resumed.position)});
        broken_since_.reset();
      },
      [&](const message::Line& line) {
        if (line.number != lines_shown_) return;
        ++lines_shown_;
        actions_.emplace_back(action::Print{line.text});
      },
      [&](const message::Notice& notice) {
        if (topics_shown_.size() < kMaxTopics && topics_shown_.insert(notice.topic).second) {
          actions_.emplace_back(action::Notify{notice.text});
        }
      },
      [&](const message::Finished& finished) {
        if (finished.generation != generation_ || !generation_live_) return;
        member.state = State::kFinished;
        advance();
      },
      [&](const message::Failed& failed) { on_failure(task, failed.failure); }};
  std::visit(handle, incoming);
}

void Tracker::on_failure(std::uint32_t task, const Failure& failure) {
  if (failure.status != kExitWrongInput) {
    const bool has_place = failure.message.starts_with(name(task));
    return fail_job({kExitFailed, (has_place ? "" : name(task) + ": ") + failure.message});
  }
  // A slip in starting a replacement by hand must not cost the others their progress.
  if (launched() || members_[task].established ||
      std::ranges::none_of(members_, &Member::established)) {
    return fail_job(failure);
  }
  dismiss(members_[task].connection, failure);
  lose(task,
       fmt::format("it was refused ({})", failure.message.substr(0, failure.message.find('\n'))));
}

void Tracker::on_clean_exit(std::uint32_t task) {
  remove(task);
  members_[task].state = State::kExited;
  advance();
}

void Tracker::on_death(const event::Exited& exited) {
  remove(exited.task);
  end_generation();
  Member& member = members_[exited.task];
  const std::string why = member.killed ? member.lost_because.value_or("") : describe_exit(exited);
  const std::uint32_t allowed = options_.max_restarts.value_or(0);
  if (member.attempt >= allowed) {
    return fail_job({kExitFailed, fmt::format("{} was lost: {}\n  It has no restarts left (of {})."
                                              "\n  next: mend the cause, or raise --max-restarts",
                                              name(exited.task), why, allowed)});
  }
  member.lost_because.reset();
  member.killed = false;
  ++member.attempt;
  actions_.emplace_back(
      action::Notify{fmt::format("{} was lost: {}; restarting it ({} of {})", name(exited.task),
                                 why, member.attempt, allowed)});
  actions_.emplace_back(action::Restart{exited.task, member.attempt});
}

void Tracker::lose(std::uint32_t task, const std::string& why) {
  remove(task);
  if (work_done_) return advance();
  end_generation();
  if (launched()) {
    members_[task].lost_because = why;  // the exit will tell more
    return;
  }
  actions_.emplace_back(
      action::Notify{fmt::format("{} was lost: {}; waiting up to {:g} s for a replacement",
                                 name(task), why, options_.timeouts.rejoin)});
}

void Tracker::remove(std::uint32_t task) {
  Member& member = members_[task];
  if (member.state != State::kAbsent && tasks_.erase(member.connection) > 0) {
    actions_.emplace_back(action::Close{member.connection});
  }
  member.state = State::kAbsent;
  member.established = false;
  member.heard = now_;
  if (!work_done_) broken_since_ = broken_since_.value_or(now_);
}

void Tracker::dismiss(ConnectionId connection, Failure why) {
  actions_.emplace_back(action::Send{connection, message::Dismissed{std::move(why)}});
  tasks_.erase(connection);
  actions_.emplace_back(action::Close{connection});
}

void Tracker::kill(std::uint32_t task) {
  if (launched() && !std::exchange(members_[task].killed, true)) {
    actions_.emplace_back(action::Kill{task});
  }
}

void Tracker::end_generation() {
  if (!std::exchange(generation_live_, false)) return;
  broken_since_ = broken_since_.value_or(now_);
  send_to_all(message::GenerationOver{generation_});
}

void Tracker::advance() {
  const std::size_t exited = count(State::kExited);
  if (count(State::kWaiting) == members_.size()) {
    start_generation();
  } else if (generation_live_ && count(State::kFinished) == members_.size()) {
    work_done_ = true;
    generation_live_ = false;
    send_to_all(message::Done{});
  } else if (exited > 0 && first_join_ && !work_done_) {
    const auto gone = std::ranges::find(members_, State::kExited, &Member::state);
    fail_job({kExitFailed,
              fmt::format("{} exited with status 0 before the job was done\n  next: have every "
                          "worker run the same steps to the end",
                          name(static_cast<std::uint32_t>(gone - members_.begin())))});
  } else if (launched() ? exited == members_.size() : work_done_ && tasks_.empty()) {
    ended_ = true;
    actions_.emplace_back(action::End{});
  }
}

void Tracker::start_generation() {
  if (!membership_changed_) {
    const bool lasted = now_ - generation_start_ > 4 * options_.timeouts.silence;
    breaks_without_loss_ = lasted ? 1 : breaks_without_loss_ + 1;
    if (breaks_without_loss_ >= kMaxBreaksWithoutLoss) {
      return fail_job({kExitFailed, fmt::format("all workers are alive, but their links failed {} "
                                                "times in a row\n  cause: {}\n  next: check the "
                                                "network and firewalls between the workers",
                                                breaks_without_loss_, break_cause_)});
    }
    actions_.emplace_back(action::Notify{break_cause_ + "; linking up again"});
  } else {
    breaks_without_loss_ = 0;
  }
  membership_changed_ = false;
  generation_live_ = true;
  generation_start_ = now_;
  message::Assignment assignment{.job = job_,
                                 .generation = ++generation_,
                                 .lines_shown = lines_shown_,
                                 .job_seconds = now_ - first_join_.value_or(0)};
  for (const Member& member : members_) {
    assignment.restarts += std::max(member.attempt, member.joins - 1);
    assignment.peers.push_back(member.peer);
  }
  for (Member& member : members_) {
    member.state = State::kWorking;
    actions_.emplace_back(action::Send{member.connection, assignment});
    ++assignment.rank;
  }
}

void Tracker::fail_job(Failure failure) {
  ended_ = true;
  failure_ = std::move(failure);
  send_to_all(message::Failed{*failure_});
  actions_.emplace_back(action::End{failure_});
}

void Tracker::send_to_all(const TrackerMessage& message) {
  for (const auto& [connection, task] : tasks_) {
    actions_.emplace_back(action::Send{connection, message});
  }
}

std::size_t Tracker::count(State state) const {
  return static_cast<std::size_t>(std::ranges::count(members_, state, &Member::state));
}

std::string Tracker::name(std::uint32_t task) const {
  const std::string& host = members_[task].peer.host_name;
  return fmt::format("rank {}{}{}", task, host.empty() ? "" : " on ", host);
}

}  // namespace treering
