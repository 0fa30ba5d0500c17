#include "collective/roster.h"

#include <algorithm>
#include <iterator>

namespace treering {
namespace {

bool combines_own_values(Call call) { return call == Call::kAllreduce || call == Call::kAllgather; }

bool contains(std::span<const std::uint32_t> tasks, std::uint32_t task) {
  return std::ranges::find(tasks, task) != tasks.end();
}

}  // namespace

Roster::Roster(Session& session, const Group& group)
    : session_(session),
      task_(session.peers()[group.rank()].task),
      tasks_(group.tasks()),
      seat_{group.rank(), group.size()} {}

void Roster::begin(Call call) {
  has_trained_ = has_trained_ || call_ == Call::kTrain;
  has_read_ = has_read_ || call == Call::kRead;
  call_ = call;
  all_arrived_ = false;
  if (!session_.may_shrink()) return;
  const bool checkpoints = call == Call::kCheckpoint || call == Call::kLoadCheckpoint;
  if (!checkpoints && (has_read_ || !combines_own_values(call))) return;
  refuse(
      "this program cannot go on with fewer workers, since it {}\n  next: leave --min-workers out, "
      "or call train() on sets that come from paths, as in DMatrix('train.csv')",
      checkpoints ? "keeps checkpoints of its own"
                  : "combines its workers' own values, and has read no set from a path");
}

std::vector<std::uint32_t> Roster::attempt(Group& group) {
  if (!group.may_shrink()) return {};
  std::vector<std::uint32_t> tasks = group.tasks();
  std::vector<std::uint32_t> lost;
  std::ranges::set_difference(tasks_, tasks, std::back_inserter(lost));
  if (combines_own_values(call_) || call_ == Call::kBroadcast) {
    if (!contains(tasks_, task_))
      fail<WorkerError>("the job can take this worker back only while it reads, trains or scores");
    if (lost.empty()) return tasks;
    fail(
        "rank {} was lost during the program's own allreduce, allgather or broadcast, and no other "
        "worker has its values\n  next: run the job again, and allow restarts with --max-restarts",
        lost.front());
  }
  group.barrier(call_);  // so that a rank in another call is told of this one
  if (group.allreduce_value(all_arrived_ ? 1 : 0, max_of<int>()) == 0) report_losses(lost);
  all_arrived_ = true;
  move_to(tasks);
  return tasks;
}

// These workers were lost somewhere between the program's previous call and this one.
void Roster::report_losses(std::span<const std::uint32_t> lost) const {
  // A program waits at a barrier, or at its end, for what rank 0 writes.
  if ((call_ == Call::kBarrier || call_ == Call::kFinalize) && contains(lost, tasks_.front())) {
    fail(
        "rank {}, the first worker, was lost before it reached {}, so its results may not have "
        "been written\n  next: run the job again; with checkpoint_dir= it resumes, and with "
        "--max-restarts such a worker is replaced",
        tasks_.front(), call_ == Call::kBarrier ? "a barrier" : "the program's end");
  }
  if (!has_trained_) return;
  for (const std::uint32_t task : lost) {
    session_.notice(fmt::format("lost {}", task),
                    fmt::format("warning: rank {} was lost outside of training, so any files that "
                                "it was about to write are missing",
                                task));
  }
}

void Roster::move_to(const std::vector<std::uint32_t>& tasks) {
  if (tasks.empty()) return;
  tasks_ = tasks;
  // A returning worker keeps its seat through the reads that it missed.
  if (const auto own = std::ranges::find(tasks, task_); own != tasks.end())
    seat_ = {static_cast<std::size_t>(own - tasks.begin()), tasks.size()};
}

void Roster::require_present(std::span<const LoggedCall> log) const {
  const auto missed = [&](const LoggedCall& logged) {
    return logged.call.call != Call::kRead && !logged.tasks.empty() &&
           !contains(logged.tasks, task_);
  };
  if (std::ranges::none_of(log, missed)) return;
  refuse(
      "the job cannot take this worker back, since its program has finished a training or another "
      "call without it\n  next: let the job end with the workers that it has");
}

}  // namespace treering
