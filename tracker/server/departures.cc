// The part of Tracker that detects lost workers, and restarts them or shrinks the job.

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/text.h"
#include "tracker/server/tracker.h"

namespace treering {
namespace {

// A process that has closed its connection gets this long to print its error and exit.
constexpr double kExitSeconds = 5;
constexpr double kReconnectSeconds = 8;  // for all workers to reconnect, once the first has
constexpr std::size_t kMaxFenced = 1U << 16;

std::string describe_exit(const event::Exited& exited) {
  if (exited.out_of_memory) return "the kernel killed it because it ran out of memory";
  if (exited.signal == 0) return fmt::format("it exited with status {}", exited.status);
  const char* const name = ::sigabbrev_np(exited.signal);
  return fmt::format("it was killed by signal {} (SIG{})", exited.signal,
                     name != nullptr ? name : "RT");
}

}  // namespace

void Tracker::on(const event::Disconnected& disconnected) {
  forget_contender(disconnected.connection);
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
  // A wrapper script may have had more work to do, so only SIGKILL of the worker itself is
  // harmless.
  if (exited.signal != SIGKILL || exited.pid != members_[exited.task].pid) {
    return fail_job({kExitFailed, fmt::format("{} failed after the job's last collective: {}",
                                              name(exited.task), describe_exit(exited))});
  }
  notify(fmt::format("{} was killed after the work was done; nothing is lost", name(exited.task)));
  on_clean_exit(exited.task);
}

void Tracker::on_failure(std::uint32_t task, const Failure& failure) {
  failed_at_start_ = generation_ == 0;
  if (failure.status != kExitWrongInput) {
    const bool has_place = failure.message.starts_with(name(task));
    return fail_job({kExitFailed, (has_place ? "" : name(task) + ": ") + failure.message});
  }
  // A replacement that was started by hand with wrong options must not end the job for the others.
  if (launched() || members_[task].established ||
      std::ranges::none_of(members_, &Member::established)) {
    return fail_job(failure);
  }
  dismiss(members_[task].connection, failure);
  fence(members_[task].process);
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
  const std::string why = member.killed && !exited.out_of_memory ? member.lost_because.value_or("")
                                                                 : describe_exit(exited);
  record_fault(exited.task, why);
  const std::uint32_t allowed = options_.max_restarts.value_or(0);
  Losses& losses = losses_[exited.task];
  // Another process may have taken the memory, which is worth one more try. Shrinking never is,
  // since it would give the other workers more rows.
  const bool is_repeat = exited.out_of_memory && std::exchange(losses.for_memory, true);
  if (is_repeat || (losses.for_memory && losses.count >= allowed)) {
    const char* const reason = is_repeat ? "That is the second time with no progress in between."
                                         : "It has run out of memory, and has no restarts left.";
    return fail_job({kExitFailed, fmt::format("{} was lost: {}\n  {}\n  next: give the job more "
                                              "memory, or spread it over more hosts",
                                              name(exited.task), why, reason)});
  }
  if (losses.count >= allowed) {
    if (shrink_without(exited.task, fmt::format("was lost: {}; it has no restarts left", why)))
      return;
    return fail_job({kExitFailed, fmt::format("{} was lost: {}\n  It has no restarts left (of {} "
                                              "with no round or checkpoint in between)."
                                              "\n  next: mend the cause, or raise --max-restarts",
                                              name(exited.task), why, allowed)});
  }
  member.lost_because.reset();
  member.killed = false;
  ++member.attempt;
  notify(fmt::format("{} was lost: {}; restarting it ({} of {})", name(exited.task), why,
                     ++losses.count, allowed));
  actions_.emplace_back(action::Restart{exited.task, member.attempt});
}

// A milestone that arrives between generations was passed before the loss, and does not excuse it.
void Tracker::on_milestone(const message::Milestone& milestone) {
  if (reached_.advance_to(milestone) && generation_live_) losses_.clear();
}

// If all workers fall silent at once, it is more likely that the tracker is cut off than that they
// are dead. They can finish without it, so their timeouts are extended.
void Tracker::check_isolation() {
  const auto [silence, rejoin] = options_.timeouts;
  if (launched() || tasks_.size() < 2 || now_ - last_heard_ < silence / 2) return;
  if (now_ - last_heard_ > silence + rejoin) return;
  const double grace = std::max(silence / 2, kReconnectSeconds);
  for (Member& member : members_) {
    if (member.connected()) member.heard = std::max(member.heard, now_ - silence + grace);
  }
}

void Tracker::check_silence(std::uint32_t task) {
  const Member& member = members_[task];
  if (now_ - member.heard <= options_.timeouts.silence) return;
  const std::string why = fmt::format("it sent nothing for {:g} s", options_.timeouts.silence);
  if (member.connected()) {
    dismiss(member.connection, {kExitFailed, "the tracker evicted this worker: " + why});
    fence(member.process);
  }
  lose(task, why);
  kill(task);
}

void Tracker::check_absence(std::uint32_t task) {
  const Member& member = members_[task];
  if (work_done_) return;
  if (member.lost_because) {
    if (now_ - member.heard > kExitSeconds) kill(task);
    return;
  }
  // A launcher may run programs that never join the tracker, and those have no time limit.
  if (launched() && !first_join_) return;
  const bool never_came = member.joins == 0 && generation_ == 0;
  const double limit = never_came ? options_.timeouts.rejoin : replacement_seconds();
  if (now_ - std::max(member.heard, first_join_.value_or(0)) <= limit) return;
  const std::string what =
      fmt::format("{} in {:g} s", never_came ? "did not join" : "was not replaced", limit);
  if (!launched() && shrink_without(task, what)) return;
  std::string advice = never_came ? "" : options_.replacement.advice;
  if (advice.empty() && options_.in_task_0) {
    advice = "see in that task's log why it is missing, or raise --rejoin-timeout";
  } else if (advice.empty()) {
    advice =
        fmt::format("start a worker with DMLC_TASK_ID={} sooner, or raise --rejoin-timeout", task);
  }
  fail_job({kExitFailed, fmt::format("{} {}\n  next: {}", name(task), what, advice)});
}

bool Tracker::shrink_without(std::uint32_t task, const std::string& what_happened) {
  const std::size_t left = members_.size() - count(State::kGivenUp) - 1;
  if (options_.min_workers == 0 || left < options_.min_workers) return false;
  members_[task].state = State::kGivenUp;
  membership_changed_ = true;
  notify(
      fmt::format("{} {}; going on with {}", name(task), what_happened, count_of(left, "worker")));
  advance();
  return true;
}

void Tracker::lose(std::uint32_t task, const std::string& why) {
  remove(task);
  if (work_done_) return advance();
  end_generation();
  if (launched()) {
    members_[task].lost_because = why;  // the launcher will report the exit, with its status
    return;
  }
  record_fault(task, why);
  if (members_[task].returning && shrink_without(task, "was lost again: " + why)) return;
  notify(fmt::format("{} was lost: {}; waiting up to {:g} s for a replacement", name(task), why,
                     replacement_seconds()));
}

void Tracker::remove(std::uint32_t task) {
  Member& member = members_[task];
  if (member.connected() && tasks_.erase(member.connection) > 0) {
    disconnect(member.connection);
  }
  member.state = State::kAbsent;
  member.established = false;
  member.heard = now_;
  if (!work_done_) broken_since_ = broken_since_.value_or(now_);
}

void Tracker::dismiss(ConnectionId connection, Failure why) {
  send(connection, message::Dismissed{std::move(why)});
  tasks_.erase(connection);
  disconnect(connection);
}

void Tracker::fence(std::uint64_t process) {
  if (fenced_.size() >= kMaxFenced) fenced_.erase(fenced_.begin());
  if (process != 0) fenced_.insert(process);
}

void Tracker::kill(std::uint32_t task) {
  if (launched() && !std::exchange(members_[task].killed, true)) {
    actions_.emplace_back(action::Kill{task});
  }
}

}  // namespace treering
