// The part of Tracker that reports the job's status.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "tracker/server/tracker.h"

namespace treering {
namespace {

// These limits keep messages small. Every worker receives the faults in each generation, and one
// Status holds the activity of all ranks.
constexpr std::size_t kMaxFaults = 200;
constexpr std::size_t kLongestCause = 400;
constexpr std::size_t kLongestActivity = 110;
constexpr double kWaitExpirySeconds = 3;  // a few heartbeats
constexpr std::size_t kRanksNamed = 8;

}  // namespace

void Tracker::record_fault(std::uint32_t task, const std::string& cause) {
  ++faults_.count;
  if (faults_.first.size() < kMaxFaults)
    faults_.first.push_back({now_ - job_start_, task, cause.substr(0, kLongestCause)});
}

void Tracker::record_activity(Member& member, const message::Heartbeat& heartbeat) const {
  member.activity = heartbeat.activity;
  for (std::string* text :
       {&member.activity.devices, &member.activity.place, &member.activity.call})
    text->resize(std::min(text->size(), kLongestActivity));
  member.waits_now = heartbeat.waited > 0;
  if (!member.waits_now) return;
  member.waited = heartbeat.waited;
  member.waited_at = now_;
}

// A report of waiting expires, because the worker may have frozen since it sent it.
bool Tracker::waits(const Member& member) const {
  return member.waited > 0 && now_ - member.waited_at <= kWaitExpirySeconds;
}

message::Status Tracker::status() const {
  constexpr std::array kStates = {"lost",     "expected", "joined", "working",
                                  "finished", "given up", "exited"};
  message::Status status{
      .seconds = first_join_ ? now_ - job_start_ : 0, .generation = generation_, .faults = faults_};
  for (const Member& member : members_) {
    const bool never_came = member.state == State::kAbsent && member.joins == 0;
    status.ranks.push_back(
        {.host = member.peer.host_name,
         .pid = member.pid,
         .state = never_came ? "not joined" : kStates.at(static_cast<std::size_t>(member.state)),
         .activity = member.activity,
         .waited = member.connected() && member.waits_now && waits(member) ? member.waited : 0,
         .silence = member.connected() ? std::optional(now_ - member.heard) : std::nullopt});
  }
  return status;
}

void Tracker::report_slow_workers() {
  double longest = 0;
  for (const Member& member : members_) {
    if (member.connected() && waits(member)) longest = std::max(longest, member.waited);
  }
  if (longest < options_.slow_seconds) slow_workers_reported_ = false;
  if (longest < options_.slow_seconds || slow_workers_reported_) return;
  std::vector<std::string> slow;
  for (std::uint32_t task = 0; task < members_.size(); ++task) {
    if (members_[task].state != State::kWorking || waits(members_[task])) continue;
    slow.push_back(name(task));
  }
  if (slow.empty()) return;
  slow_workers_reported_ = true;
  const std::size_t more = slow.size() - std::min(slow.size(), kRanksNamed);
  slow.resize(slow.size() - more);
  notify(fmt::format(
      "the others have waited {:.0f} s for {}{}, alive but yet to make the next call", longest,
      fmt::join(slow, ", "), more > 0 ? fmt::format(" and {} more", more) : ""));
}

void Tracker::log_milestone() {
  constexpr double kSecondsBetweenLogs = 5;
  if (now_ < next_log_ || !logged_.advance_to(reached_)) return;
  next_log_ = now_ + kSecondsBetweenLogs;
  notify(fmt::format("milestone {} {} {}", reached_.stage, reached_.call, reached_.rounds));
}

void Tracker::report_late_workers() {
  if (generation_ > 0 || !first_join_ || now_ - *first_join_ < options_.slow_seconds) return;
  const auto is_late = [](const Member& member) { return member.joins == 0; };
  const auto first = std::ranges::find_if(members_, is_late);
  if (first == members_.end() || std::exchange(late_workers_reported_, true)) return;
  const auto more = std::ranges::count_if(members_, is_late) - 1;
  notify(fmt::format("rank {}{} yet to join; waiting up to {:g} s in all", first - members_.begin(),
                     more > 0 ? fmt::format(" and {} more have", more) : " has",
                     options_.timeouts.rejoin));
}

}  // namespace treering
