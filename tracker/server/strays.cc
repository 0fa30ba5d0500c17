// The part of Tracker that keeps the workers of other commands and other jobs out.

#include <fmt/format.h>

#include <algorithm>

#include "tracker/server/tracker.h"

namespace treering {
namespace {

// A message that comes sooner after a newcomer may have been its sender's last.
constexpr double kProofOfLifeSeconds = 1;

// A script adds its name to its command, and may still share a job with a program that has none.
std::optional<Failure> compare(const std::string& first, std::vector<Setting> its_command,
                               const std::string& second, std::vector<Setting> command) {
  if (its_command.size() == 1 || command.size() == 1) {
    its_command.resize(1);
    command.resize(1);
  }
  const auto difference = first_difference(its_command, command);
  if (!difference) return std::nullopt;
  return Failure{kExitWrongInput,
                 fmt::format("workers differ: {} has {}, but {} has {}\n  next: run the same "
                             "command on every worker, and give each job a tracker of its own",
                             first, difference->first, second, difference->second)};
}

Failure belongs_elsewhere(const std::string& holder) {
  return {kExitWrongInput,
          fmt::format("{} is alive, and was started with another command line or in another "
                      "folder than this worker\n  next: give each job a tracker of its own; "
                      "to replace that worker, stop it first",
                      holder)};
}

}  // namespace

// Before the first generation the job has no command yet, so a newcomer is compared only with the
// worker that it would displace.
std::optional<Failure> Tracker::compare_command(const message::Join& request) const {
  if (command_) return compare("the job", *command_, "this worker", request.command);
  const Member& holder = members_[request.task];
  if (!holder.connected() || request.standing) return std::nullopt;
  return compare(name(request.task), holder.command, "this worker", request.command);
}

// If the first workers differ, nothing shows which of them are right, so the job fails.
bool Tracker::agree_on_command() {
  if (command_) return true;
  const auto first = std::ranges::find_if(members_, &Member::connected);
  for (const Member& member : members_) {
    if (!member.connected() || member.command == first->command) continue;
    const auto difference =
        compare(name(first->peer.task), first->command, name(member.peer.task), member.command);
    if (!difference) continue;
    fail_job(*difference);
    return false;
  }
  if (first != members_.end()) command_ = first->command;
  return true;
}

// A restarted tracker may have admitted strays before it heard from any of the job's workers.
void Tracker::adopt_command(const std::vector<Setting>& command) {
  command_ = command;
  for (Member& member : members_) {
    if (!member.connected()) continue;
    if (auto refusal = compare("the job", command, "this worker", member.command)) {
      dismiss(member.connection, std::move(*refusal));
      member = {.heard = now_};
    }
  }
}

// Scripts have only their names to compare, so one of another job may hold the task of a job's
// worker.
void Tracker::dismiss_squatter(const message::Join& veteran) {
  Member& holder = members_[veteran.task];
  if (!holder.connected() || holder.generation > 0 || holder.invocation == veteran.invocation)
    return;
  dismiss(holder.connection, belongs_elsewhere(name(veteran.task)));
  holder = {.heard = now_};
}

// The newcomer may be a replacement for a worker whose host died without closing the connection.
// It may also belong to another job, so it waits until the worker proves alive or is lost.
void Tracker::hold_back(ConnectionId connection, const message::Join& request) {
  if (const auto earlier = contenders_.find(request.task); earlier != contenders_.end()) {
    dismiss(earlier->second.connection,
            {kExitFailed, fmt::format("another process joined as task {}", request.task)});
  }
  contenders_[request.task] = {connection, request, now_};
}

void Tracker::settle_contenders() {
  for (auto& [task, contender] : std::exchange(contenders_, {})) {
    const Member& holder = members_[task];
    if (!holder.connected() && !ended_) {
      join(contender.connection, contender.request);
    } else if (holder.last_message > contender.since + kProofOfLifeSeconds) {
      dismiss(contender.connection, belongs_elsewhere(name(task)));
    } else {
      contenders_[task] = std::move(contender);
    }
  }
}

void Tracker::forget_contender(ConnectionId connection) {
  std::erase_if(contenders_,
                [&](const auto& entry) { return entry.second.connection == connection; });
}

}  // namespace treering
