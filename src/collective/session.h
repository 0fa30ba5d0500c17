#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/cpu_share.h"
#include "base/system.h"
#include "collective/group.h"
#include "collective/job_config.h"

namespace treering {

class JobArchive;
class TrackerClient;

// A worker's membership of a job. It outlives the Groups that break on the way.
class Session {
 public:
  // Without a job, this is a group of one that prints for itself.
  explicit Session(const std::optional<JobConfig>& job);
  ~Session();

  using Work = std::function<void(Group&)>;

  // Runs `work` until it has returned on this rank. When the group breaks, `work` is called again
  // with the next one, and must first bring newcomers up to date.
  void attempt(const Work& work);

  // The job's last work, which writes its results. It is repeated until it has returned on every
  // rank of one group.
  void run(const Work& work);

  // For `work` that cannot go on after a break. Throws the cause if a peer or the tracker names
  // one, and else `message`.
  [[noreturn]] void give_up(const std::string& message);

  // Ends the whole job. Returns whether the user has been shown the cause.
  bool fail_job(const Failure& failure);

  // Closes all connections. Afterwards only printing is of use.
  void leave();

  // The rest is for use inside `work`.

  // The job's output. Lines have rising numbers, and each is shown once however often it is sent.
  // Send every line from `next_line()` on, in order.
  void print_line(std::uint64_t number, const std::string& text);
  std::uint64_t next_line() const { return next_line_; }

  // Returns when the lines so far would outlive this process.
  void flush();

  // Output that is shown as often as it is given.
  void print(const std::string& text);

  // Shown once per job and topic.
  void notice(const std::string& topic, const std::string& text);

  // Whether there is a terminal for `show_progress`, which is for one rank to call.
  bool shows_progress() const;
  void show_progress(const Progress& progress);

  ActivityBoard& activity() { return activity_; }

  // Collective among the ranks whose flag is 0, and returns a group of only those. It lasts until
  // `work` ends or calls this again, and all ranks must make a call of the whole group before then.
  Group& team_without(std::span<const std::uint8_t> aside);

  // The clock that waits are measured by, and what this worker gets of its host.
  Clock::time_point now() const;
  CpuShare measure_cpu_share(double seconds);
  double core_share() const;  // in cores, beside the job's other workers there

  // Ends start-up, on every rank. After a break, tells the user that the job is back at `position`.
  void resumed(const std::string& position);

  // Asks the launcher for time to write checkpoints, should it stop the job.
  void ask_for_time_to_save();

  // After work that no break can undo.
  void note_progress() { progressed_ = true; }

  // A finished round or a checkpoint refills the job's restarts, unless the job has been there
  // before. A program says with `enter_call` which of its calls the next rounds belong to.
  void enter_call(std::uint64_t stage, std::uint64_t call) { call_ = {stage, call}; }
  void note_rounds(std::uint64_t rounds) { reach({call_.stage, call_.call, rounds}); }
  // Names that call, in the same way on every rank and every start of the program.
  std::string call_name() const;
  void note_checkpoint(std::uint64_t stage) { reach({stage}); }

  // True if the job had finished the present call before all its workers were lost.
  bool is_repeating_call() const;
  // Whether this start of the program is known to make other calls than an earlier one made.
  bool makes_other_calls() const { return makes_other_calls_; }
  void note_other_calls() { makes_other_calls_ = true; }

  // Whether the tracker keeps an archive, which outlives all workers.
  bool keeps_archive() const { return assignment_.archive_size.has_value(); }
  // Calls `use` if it does, and this is rank 0. `use` must not call this Session.
  void with_archive(const std::function<void(JobArchive&)>& use);

  bool restarts_allowed() const;
  bool may_shrink() const { return assignment_.may_shrink; }
  std::uint64_t job() const { return assignment_.job; }  // random, and the same for all its workers
  const std::vector<Peer>& peers() const { return assignment_.peers; }
  std::uint32_t restarts() const { return assignment_.restarts; }
  message::Faults faults() const;
  double job_seconds() const { return assignment_.job_seconds + seconds_between(assigned_); }

  // `asked` if it is above 0, and else this worker's share of its host's cores.
  std::size_t threads_for(int asked) const;

 private:
  void link_up(std::optional<Group>& group, const message::Assignment& members);
  void drop_groups();
  void attempt_alone(const Work& work);
  void reach(const message::Milestone& milestone);

  ActivityBoard activity_;
  std::unique_ptr<TrackerClient> tracker_;
  std::optional<Group> group_;
  std::optional<Group> team_;
  message::Assignment assignment_;
  Clock::time_point assigned_ = Clock::now();
  std::uint64_t next_line_ = 0;
  bool established_ = false;
  bool progressed_ = false;
  bool makes_other_calls_ = false;
  message::Milestone call_;
  std::uint32_t advanced_in_ = 0;  // the last generation in which this worker passed a milestone
};

}  // namespace treering
