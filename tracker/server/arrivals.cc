// The part of Tracker that admits or refuses workers, and assigns tasks to those without one.

#include <algorithm>
#include <array>

#include "base/text.h"
#include "tracker/server/tracker.h"

namespace treering {
namespace {

Failure replaced() { return {kExitFailed, "this worker has been evicted or replaced"}; }

}  // namespace

std::optional<Failure> Tracker::reason_to_refuse(const message::Join& request) const {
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
  if (work_done_ && !request.standing) {
    return wrong("this job has finished; launch each training as a job of its own");
  }
  if (fenced_.contains(request.process) ||
      (launched() && (request.attempt != members_[request.task].attempt ||
                      members_[request.task].state == State::kGivenUp))) {
    return replaced();
  }
  if (auto difference = compare_command(request)) return difference;
  if (!request.can_shrink && may_shrink()) {
    return wrong(
        "this program cannot go on with fewer workers\n  next: leave --min-workers out; it is for "
        "`treering train` without --no-split, and for Python scripts whose sets come from paths");
  }
  return std::nullopt;
}

void Tracker::on_join_request(ConnectionId connection, message::Join request) {
  // This worker belongs to the next job, whose tracker is not up yet. It will connect again.
  if (work_done_ && options_.in_task_0 && !request.standing) return disconnect(connection);
  if (request.failure) return on_failed_start(connection, request.task, *request.failure);
  // The peer keeps the task as requested, so that `admit` can tell whether the tracker chose it.
  request.peer.task = request.task;
  if (request.task == kAnyTask) {
    if (launched()) {
      return dismiss(connection,
                     {kExitWrongInput, "a launcher's worker must keep its DMLC_TASK_ID"});
    }
    const auto task = task_for(request);
    if (!task) {
      return dismiss(connection,
                     {kExitWrongInput, fmt::format("the tracker's job already has its {}",
                                                   count_of(options_.workers, "worker"))});
    }
    request.task = *task;
  }
  request.standing ? rejoin(connection, request) : join(connection, request);
}

// The others would wait in vain for this task. But a job under way can have a better replacement.
void Tracker::on_failed_start(ConnectionId connection, std::uint32_t task, const Failure& failure) {
  if (generation_ > 0 || task >= members_.size() || members_[task].connected())
    return dismiss(connection, failure);
  ++members_[task].joins;
  failed_at_start_ = true;
  dismiss(connection, failure);
  fail_job({failure.status == kExitWrongInput ? kExitWrongInput : kExitFailed,
            fmt::format("rank {} could not start: {}", task, failure.message)});
}

void Tracker::join(ConnectionId connection, const message::Join& request) {
  if (auto refusal = reason_to_refuse(request)) return dismiss(connection, std::move(*refusal));
  make_room_for(request.task);
  if (const Member& holder = members_[request.task]; holder.connected()) {
    if (!launched() && holder.invocation != request.invocation)
      return hold_back(connection, request);
    // The newcomer wins, because the old worker's host may have died without closing the
    // connection.
    displace(request.task);
  }
  admit(connection, request);
}

void Tracker::rejoin(ConnectionId connection, const message::Join& request) {
  const message::Standing& standing = request.standing.value();
  // The worker belongs to another job, whose tracker used this port before. It can finish without a
  // tracker, so it is disconnected but not dismissed.
  if (standing.job != 0 && generation_ > 0 && standing.job != job_) {
    return disconnect(connection);
  }
  if (auto refusal = reason_to_refuse(request)) return dismiss(connection, std::move(*refusal));
  if (work_done_) {
    send(connection, message::Done{});
    return disconnect(connection);
  }
  if (!command_ && standing.generation > 0) adopt_command(request.command);
  if (standing.generation > 0) dismiss_squatter(request);
  const Member& member = members_[request.task];
  if (member.connected() && member.process != request.process) {
    // If an earlier tracker knew both processes, the one from the later generation stays.
    if (!member.inherited || standing.generation <= member.generation) {
      return dismiss(connection, replaced());
    }
    displace(request.task);
  } else if (member.connected()) {
    tasks_.erase(member.connection);
    disconnect(member.connection);
  } else if (member.process == request.process) {
    // Under a launcher, no notice has named the cause yet.
    notify(name(request.task) + " is back" +
           (member.lost_because ? "; it was cut off: " + *member.lost_because : ""));
  }
  if (standing.generation > generation_) take_over(standing);
  lines_shown_ = std::max(lines_shown_, standing.lines);
  admit(connection, request);
}

void Tracker::displace(std::uint32_t task) {
  const std::string why = fmt::format("another process joined as task {}", task);
  dismiss(members_[task].connection, {kExitFailed, why});
  members_[task].returning = false;  // so that `lose` does not shrink the job
  lose(task, why);
}

// Adopts a running job from a lost tracker. The generation continues undisturbed if all its members
// reconnect while still working in it.
void Tracker::take_over(const message::Standing& standing) {
  job_start_ = now_ - standing.job_seconds;
  if (generation_ == 0) {
    notify("taking over a job that is under way");
    faults_ = standing.faults;
    record_fault(options_.in_task_0 ? 0 : kAnyTask,
                 options_.in_task_0 ? "it was lost, and the tracker with it"
                                    : "the tracker was lost, and started again");
  }
  job_ = standing.job;
  generation_ = standing.generation;
  generation_live_ = true;
  generation_start_ = now_;
  restarts_ = std::max(restarts_, standing.restarts);
  if (!standing.tasks.empty()) archivist_ = standing.tasks.front();
  for (Member& member : members_) {
    if (!member.connected()) member.state = State::kGivenUp;
  }
  for (const std::uint32_t task : standing.tasks) {
    if (task >= members_.size() || members_[task].connected()) continue;
    members_[task].state = State::kExpected;
    members_[task].heard = now_;
  }
}

void Tracker::admit(ConnectionId connection, const message::Join& request) {
  const message::Standing standing = request.standing.value_or(message::Standing{});
  Member& member = members_[request.task];
  const bool known = request.process == member.process && member.joins > 0;
  if (!known) fence(member.process);
  if (member.state == State::kExpected && !request.standing &&
      (request.task > 0 || !options_.in_task_0))
    record_fault(request.task, "it was lost while there was no tracker");
  if (member.lost_because) record_fault(request.task, *member.lost_because);
  if (member.state == State::kGivenUp)
    notify(name(request.task) + " returns to take its share back");
  constexpr std::array kStates = {State::kWaiting, State::kWorking, State::kFinished};
  member = {.state = kStates.at(std::min<std::size_t>(static_cast<std::size_t>(standing.stage), 2)),
            .connection = connection,
            .peer = request.peer,
            .heard = last_heard_ = now_,
            .attempt = request.attempt,
            .joins = member.joins + (known ? 0 : 1),
            .pid = request.pid,
            .process = request.process,
            .generation = standing.generation,
            .task_name = request.task_name,
            .command = request.command,
            .invocation = request.invocation,
            .movable = request.peer.task == kAnyTask,
            .inherited = known ? member.inherited : request.standing.has_value(),
            .established = standing.established,
            .returning = member.state == State::kGivenUp};
  member.peer.task = request.task;
  tasks_[connection] = request.task;
  if (options_.min_workers == 0) options_.min_workers = request.min_workers;
  if (!first_join_ && generation_ == 0) job_start_ = now_;
  first_join_ = first_join_.value_or(now_);
  send(connection,
       message::Welcome{options_.timeouts, launched(), options_.max_restarts != 0U,
                        options_.in_task_0, options_.shows_progress, faults_, archive_.size()});

  const auto out_of_step = [&](const Member& other) {
    return other.connected() && (other.state == State::kWaiting || other.generation != generation_);
  };
  if (!generation_live_ && member.state != State::kWaiting) {
    send(connection, message::GenerationOver{generation_});
  } else if (generation_live_ && std::ranges::any_of(members_, out_of_step)) {
    end_generation();
  }
  membership_changed_ = !generation_live_;
  advance();
}

std::optional<std::uint32_t> Tracker::task_for(const message::Join& request) const {
  const auto first = [&](const auto& fits) -> std::optional<std::uint32_t> {
    const auto found = std::ranges::find_if(members_, fits);
    if (found == members_.end()) return std::nullopt;
    return static_cast<std::uint32_t>(found - members_.begin());
  };
  const auto vacant = [](const Member& member) { return member.state == State::kAbsent; };
  const auto has_same_name = [&](const Member& member) {
    return generation_ > 0 && !request.task_name.empty() && member.task_name == request.task_name;
  };
  if (const auto own = first([&](const Member& m) { return m.process == request.process; })) {
    return own;
  }
  if (const auto own = first([&](const Member& m) { return has_same_name(m) && vacant(m); }))
    return own;
  if (const auto own = first(has_same_name)) return own;
  return first(vacant);
}

// Before the first generation, a worker whose task the tracker chose is moved to another task if a
// newcomer asks for that one.
void Tracker::make_room_for(std::uint32_t task) {
  if (generation_ > 0 || !members_[task].movable || !members_[task].connected()) return;
  const auto vacant = std::ranges::find(members_, State::kAbsent, &Member::state);
  if (vacant == members_.end()) return;
  const auto other = static_cast<std::uint32_t>(vacant - members_.begin());
  assign_task(std::exchange(members_[task], *vacant), other);
}

void Tracker::sort_movable_workers() {
  std::vector<Member> movable;
  std::ranges::copy_if(members_, std::back_inserter(movable), &Member::movable);
  std::ranges::stable_sort(movable, [this](const Member& a, const Member& b) {
    if (options_.rank_by_host && a.peer.host_name != b.peer.host_name) {
      return a.peer.host_name < b.peer.host_name;
    }
    return a.task_name < b.task_name;
  });
  auto next = movable.begin();
  for (std::uint32_t task = 0; task < members_.size(); ++task) {
    if (members_[task].movable) assign_task(*next++, task);
  }
}

void Tracker::assign_task(Member member, std::uint32_t task) {
  member.peer.task = task;
  if (member.connected()) tasks_[member.connection] = task;
  members_[task] = std::move(member);
}

}  // namespace treering
