#include "collective/session.h"

#include <algorithm>

#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "collective/result_damaged.h"
#include "collective/tracker_client.h"
#include "net/share_memory.h"

namespace treering {
namespace {

constexpr std::size_t kLongestPrint = 4U << 20;  // a message to the tracker has a limit
constexpr int kMostDamagedInARow = 5;

// This worker's, in cores.
double share(const message::Assignment& assignment) {
  std::vector<const CoreLimits*> everyone;
  everyone.reserve(assignment.peers.size());
  for (const Peer& peer : assignment.peers) everyone.push_back(&peer.cores);
  return share_of_cores(assignment.peers[assignment.rank].cores, everyone);
}

}  // namespace

Session::Session(const std::optional<JobConfig>& job) {
  assignment_.peers = {{.host_name = host_name()}};
  if (job) {
    tracker_ = std::make_unique<TrackerClient>(*job, activity_);
  } else {
    assignment_.job = random_id();
  }
}

Session::~Session() = default;

void Session::attempt(const Work& work) {
  if (!tracker_) return attempt_alone(work);
  std::string cause = "the job has not formed";
  // The tracker limits the restarts and the breaks in a row, and so ends this loop.
  while (true) {
    try {
      if (!group_) {
        assignment_ = tracker_->await_assignment(assignment_.generation, cause);
        assigned_ = Clock::now();
        next_line_ = assignment_.lines_shown;
        link_up(group_, assignment_);
      }
      work(group_.value());
      return team_.reset();
    } catch (const GroupBroken& broken) {
      cause = broken.what();
      const bool damaged = dynamic_cast<const ResultDamaged*>(&broken) != nullptr;
      tracker_->send(message::Broken{assignment_.generation, cause,
                                     std::exchange(progressed_, false), damaged});
      // The tracker hears the cause before the neighbours report the links that this closes.
      tracker_->flush();
      drop_groups();
    } catch (...) {
      drop_groups();
      throw;
    }
  }
}

void Session::link_up(std::optional<Group>& group, const message::Assignment& members) {
  Mesh mesh = tracker_->link_up(members, share(members) >= 1);
  if (const std::string problem = share_memory(mesh); !problem.empty())
    notice("memory", problem + "; they use TCP, which is slower");
  group.emplace(std::move(mesh), members.generation, established_, &activity_, members.may_shrink);
}

void Session::drop_groups() {
  team_.reset();
  group_.reset();
}

// The tracker knows nothing of teams. A fault ends the generation, and the team with it.
Group& Session::team_without(std::span<const std::uint8_t> aside) {
  message::Assignment members = assignment_;
  members.peers.clear();
  for (std::size_t rank = 0; rank < aside.size(); ++rank) {
    if (rank == assignment_.rank) members.rank = static_cast<std::uint32_t>(members.peers.size());
    if (aside[rank] == 0) members.peers.push_back(assignment_.peers[rank]);
  }
  team_.reset();
  link_up(team_, members);
  return team_.value();
}

Clock::time_point Session::now() const {
  return tracker_ ? tracker_->network().now() : Clock::now();
}

CpuShare Session::measure_cpu_share(double seconds) {
  return tracker_->network().measure_cpu_share(seconds);
}

double Session::core_share() const { return share(assignment_); }

// With no peers, only the links between this worker's own GPUs can break.
void Session::attempt_alone(const Work& work) {
  if (!group_) group_.emplace();
  for (int in_a_row = 1;; ++in_a_row) {
    try {
      return work(group_.value());
    } catch (const ResultDamaged& damage) {
      // A new generation makes the devices drop what they have made from the damaged values.
      const std::uint32_t next = group_.value().generation() + 1;
      group_.emplace(Mesh(), next, established_, nullptr);
      if (std::exchange(progressed_, false)) in_a_row = 1;
      if (in_a_row == kMostDamagedInARow) {
        fail(
            "results between this worker's GPUs were damaged {} times in a row\n  cause: {}\n  "
            "next: check the GPUs with nvidia-smi, or set TREERING_TRANSPORT=tcp",
            in_a_row, damage.what());
      }
      log_notice(fmt::format("{}; linking up again", damage.what()));
    }
  }
}

void Session::run(const Work& work) {
  attempt([&](Group& group) {
    work(group);
    group.barrier(Call::kFinalize);
    if (tracker_) tracker_->finish(assignment_.generation);
  });
}

void Session::give_up(const std::string& message) {
  if (tracker_) tracker_->await_verdict();
  throw Error(message);
}

void Session::leave() {
  drop_groups();
  tracker_.reset();
}

std::string Session::call_name() const { return fmt::format("{}.{}", call_.stage, call_.call); }

bool Session::is_repeating_call() const {
  message::Milestone reached = assignment_.reached;
  return !reached.advance_to({call_.stage, call_.call, message::Milestone::kAllRounds});
}

void Session::with_archive(const std::function<void(JobArchive&)>& use) {
  if (tracker_ && keeps_archive() && assignment_.rank == 0) tracker_->with_archive(use);
}

bool Session::restarts_allowed() const { return tracker_ && tracker_->welcome().restarts_allowed; }

message::Faults Session::faults() const {
  return tracker_ ? tracker_->faults() : message::Faults{};
}

bool Session::shows_progress() const {
  return tracker_ ? tracker_->welcome().shows_progress : can_show_progress();
}

void Session::show_progress(const Progress& progress) {
  if (!tracker_) return set_bottom_line(progress_line(progress));
  tracker_->send(progress);
}

void Session::print(const std::string& text) {
  if (tracker_ && text.size() <= kLongestPrint && tracker_->send(message::Text{text}))
    return tracker_->flush();
  write_stdout(printable(text));
}

bool Session::fail_job(const Failure& failure) { return tracker_ && tracker_->fail_job(failure); }

// Rank 0 keeps the tracker up to date, without waiting for it. After a restart, the first milestone
// and the end of each training decide whether a loss counts as a repeat. So every rank sends those,
// and before it goes on: any of them may die in the next instant.
void Session::reach(const message::Milestone& milestone) {
  if (!tracker_ || !assignment_.reached.advance_to(milestone)) return;
  const std::uint32_t generation = assignment_.generation;
  const bool is_first = std::exchange(advanced_in_, generation) != generation;
  const bool is_urgent =
      restarts() > 0 && (is_first || milestone.rounds == message::Milestone::kAllRounds);
  if (is_urgent || assignment_.rank == 0) tracker_->send(assignment_.reached);
  if (is_urgent) tracker_->flush();
}

void Session::print_line(std::uint64_t number, const std::string& text) {
  next_line_ = number + 1;
  if (!tracker_ || text.size() > kLongestPrint || !tracker_->send(message::Line{number, text}))
    write_stdout(printable(text) + "\n");
}

void Session::flush() {
  if (tracker_) tracker_->flush();
}

void Session::notice(const std::string& topic, const std::string& text) {
  if (!tracker_ || !tracker_->send(message::Notice{topic, text})) log_notice(text);
}

void Session::resumed(const std::string& position) {
  established_ = true;
  if (tracker_) tracker_->send(message::Resumed{assignment_.generation, position});
}

void Session::ask_for_time_to_save() {
  if (tracker_) tracker_->send(message::SavesOnStop{});
}

std::size_t Session::threads_for(int asked) const {
  if (asked > 0) return static_cast<std::size_t>(asked);
  return assignment_.generation > 0 ? std::min(usable_cores(), threads_within(share(assignment_)))
                                    : usable_cores();
}

}  // namespace treering
