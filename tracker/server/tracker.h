#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "base/system.h"
#include "net/messages.h"

namespace treering {

using ConnectionId = std::uint64_t;

struct TrackerOptions {
  std::uint32_t workers = 1;
  JobTimeouts timeouts;
  // This is set only under a launcher, which reports each exit and carries out Kill and Restart.
  // It limits the losses of one worker with no milestone in between.
  std::optional<std::uint32_t> max_restarts;
  // The job may shrink to this many workers. 0 means all, unless the workers ask for fewer.
  std::uint32_t min_workers = 0;
  double slow_seconds = 60;  // after waiting this long, a notice names the slow workers
  // Workers that join without a task are ordered by host first, and then by name.
  bool rank_by_host = true;
  // The tracker runs inside task 0, so the next job's tracker may have the same address.
  bool in_task_0 = false;
  bool shows_progress = false;
  // Milestones are shown as notices, for a supervisor that reads them and outlives this tracker.
  bool logs_milestones = false;

  // Overrides the rejoin timeout when waiting for a replacement, as opposed to a first start.
  struct Replacement {
    std::optional<double> seconds;
    std::string advice;  // the error's next step, if no replacement joins
  } replacement;
};

namespace event {

struct Received {
  ConnectionId from;
  WorkerMessage message;
};
struct Disconnected {
  ConnectionId connection;
  std::string why;
};
struct Exited {
  std::uint32_t task;
  int status = 0;
  int signal = 0;  // 0 if no signal killed it
  std::int32_t pid = 0;
  bool out_of_memory = false;  // the kernel's OOM killer ended it
};
struct Tick {};

}  // namespace event

namespace action {

struct Send {
  ConnectionId to;
  TrackerMessage message;
};
struct Close {
  ConnectionId connection;
};
struct Print {
  std::string text;
};
struct Notify {
  std::string text;
};
struct Kill {
  std::uint32_t task;
};
struct Restart {
  std::uint32_t task;
  std::uint32_t attempt;
};
// This is the last action of a job.
struct End {
  std::optional<Failure> failure;
};

}  // namespace action

using Event = std::variant<event::Received, event::Disconnected, event::Exited, event::Tick>;
using Action = std::variant<action::Send, action::Close, action::Print, action::Notify,
                            action::Kill, action::Restart, action::End>;

// The state machine that decides a job's membership. It has no sockets, threads or clock, so the
// same events at the same times give the same actions.
class Tracker {
 public:
  static constexpr double kTickSeconds = 0.1;

  // `id` must be random. It also becomes the job's id, unless the workers report that they already
  // belong to a job.
  Tracker(TrackerOptions options, std::uint64_t id, Clock::time_point now);

  [[nodiscard]] std::vector<Action> step(const Event& event, Clock::time_point now);

  // Stops making decisions. The workers' output is still shown, as it is after the job's end.
  void halt() { ended_ = true; }

  // True if a worker ended the job before it had formed, and some task has not been told yet.
  bool has_tasks_to_tell() const;

  // Returns the task's latest connection, which may have been closed.
  ConnectionId connection_of(std::uint32_t task) const { return members_[task].connection; }

 private:
  enum class State : std::uint8_t {
    kAbsent,    // not started yet, or lost
    kExpected,  // known from an earlier tracker, and not yet connected to this one
    kWaiting,   // connected, and waiting for the next generation
    kWorking,   // assigned to a generation, which may have ended since
    kFinished,  // done with the latest generation's work
    kGivenUp,   // the job has shrunk without it, until it returns
    kExited,    // exited with status 0, under a launcher
  };

  struct Member {
    State state = State::kAbsent;
    ConnectionId connection = 0;
    Peer peer;
    double heard = 0;         // when it was last heard or became absent, on the clock of `now_`
    double last_message = 0;  // unlike `heard`, never moved to give the worker more time
    std::uint32_t attempt = 0;
    std::uint32_t joins = 0;  // how many different processes have joined as this task
    std::int32_t pid = 0;
    std::uint64_t process = 0;
    std::uint32_t generation = 0;  // the last one that it was assigned to
    std::string task_name;
    std::vector<Setting> command;
    std::uint64_t invocation = 0;
    bool movable = false;      // it joined without a task, so the tracker may renumber it
    bool inherited = false;    // it first joined an earlier tracker
    bool established = false;  // it has finished starting up, and holds the job's state
    bool returning = false;    // it was given up and has rejoined, but is not yet established
    std::optional<std::string> lost_because;  // kept until the launcher reports the exit
    bool killed = false;
    double waited = 0;  // seconds spent waiting for its peers, as reported at `waited_at`
    double waited_at = 0;
    bool waits_now = false;
    message::Activity activity;

    bool connected() const {
      return state == State::kWaiting || state == State::kWorking || state == State::kFinished;
    }
  };

  // What has happened to a task since the job's last milestone.
  struct Losses {
    std::uint32_t count = 0;
    bool for_memory = false;
  };

  // A newcomer that was started in another way than the worker which has its task.
  struct Contender {
    ConnectionId connection = 0;
    message::Join request;
    double since = 0;
  };

  // tracker.cc handles events and forms generations.
  void on(const event::Received& received);
  void on(const event::Tick& tick);
  void answer_after_failure(const event::Received& late, const Failure& failure);
  void receive(std::uint32_t task, const WorkerMessage& incoming);
  void show(const WorkerMessage& incoming);
  void on_resumed(std::uint32_t task, const message::Resumed& resumed);
  void end_generation();
  void advance();
  bool may_reconnect();
  void start_generation();
  void fail_job(Failure failure);

  // arrivals.cc admits or refuses workers, and assigns tasks to those that join without one.
  void on_join_request(ConnectionId connection, message::Join request);
  void on_failed_start(ConnectionId connection, std::uint32_t task, const Failure& failure);
  void join(ConnectionId connection, const message::Join& request);
  void rejoin(ConnectionId connection, const message::Join& request);
  std::optional<Failure> reason_to_refuse(const message::Join& request) const;
  void displace(std::uint32_t task);
  void take_over(const message::Standing& standing);
  void admit(ConnectionId connection, const message::Join& request);
  std::optional<std::uint32_t> task_for(const message::Join& request) const;
  void make_room_for(std::uint32_t task);
  void sort_movable_workers();
  void assign_task(Member member, std::uint32_t task);

  // strays.cc keeps the workers of other commands and other jobs out.
  std::optional<Failure> compare_command(const message::Join& request) const;
  bool agree_on_command();
  void adopt_command(const std::vector<Setting>& command);
  void dismiss_squatter(const message::Join& veteran);
  void hold_back(ConnectionId connection, const message::Join& request);
  void settle_contenders();
  void forget_contender(ConnectionId connection);

  // departures.cc detects lost workers, and restarts them or shrinks the job.
  void on(const event::Disconnected& disconnected);
  void on(const event::Exited& exited);
  void on_failure(std::uint32_t task, const Failure& failure);
  void on_clean_exit(std::uint32_t task);
  void on_death(const event::Exited& exited);
  void on_milestone(const message::Milestone& milestone);
  void check_isolation();
  void check_silence(std::uint32_t task);
  void check_absence(std::uint32_t task);
  bool shrink_without(std::uint32_t task, const std::string& what_happened);
  void lose(std::uint32_t task, const std::string& why);
  void remove(std::uint32_t task);
  void dismiss(ConnectionId connection, Failure why);
  void fence(std::uint64_t process);
  void kill(std::uint32_t task);

  // archive.cc holds the bytes that must outlive all workers.
  std::optional<std::uint64_t> archive_size() const;
  void write_archive(std::uint32_t task, const message::ArchivePiece& piece);
  void read_archive(std::uint32_t task, const message::FetchArchive& request);

  // status.cc reports the job's status.
  void record_fault(std::uint32_t task, const std::string& cause);
  void record_activity(Member& member, const message::Heartbeat& heartbeat) const;
  bool waits(const Member& member) const;
  message::Status status() const;
  void report_slow_workers();
  void report_late_workers();
  void log_milestone();

  void send(ConnectionId connection, TrackerMessage message);
  void send_to_all(const TrackerMessage& message);
  void disconnect(ConnectionId connection) { actions_.emplace_back(action::Close{connection}); }
  void notify(std::string text) { actions_.emplace_back(action::Notify{std::move(text)}); }
  bool may_shrink() const;
  std::size_t count(State state) const;
  std::string name(std::uint32_t task) const;
  double replacement_seconds() const {
    return options_.replacement.seconds.value_or(options_.timeouts.rejoin);
  }
  bool launched() const { return options_.max_restarts.has_value(); }

  TrackerOptions options_;
  std::uint64_t id_;
  std::uint64_t job_;
  std::vector<Member> members_;
  std::map<ConnectionId, std::uint32_t> tasks_;
  std::set<std::uint64_t> fenced_;                 // processes that may not come back
  std::optional<std::vector<Setting>> command_;    // the job's, from its first generation on
  std::map<std::uint32_t, Contender> contenders_;  // by task
  std::vector<Action> actions_;

  Clock::time_point last_step_;
  double now_ = 0;  // seconds for which the tracker has been running and not stalled
  double last_heard_ = 0;
  std::optional<double> first_join_;
  double job_start_ = 0;
  std::uint32_t restarts_ = 0;
  message::Faults faults_;
  message::Milestone reached_;
  std::map<std::uint32_t, Losses> losses_;  // by task
  message::Milestone logged_;
  double next_log_ = 0;

  std::deque<std::byte> archive_;
  std::uint32_t archivist_ = kAnyTask;  // the task of the latest generation's rank 0

  std::uint32_t generation_ = 0;
  bool generation_live_ = false;
  double generation_start_ = 0;
  std::optional<double> broken_since_;
  bool awaits_position_ = false;  // of a program that has started again from the top
  std::string break_cause_;
  bool break_is_damage_ = false;
  bool membership_changed_ = true;
  int breaks_without_loss_ = 0;
  double first_break_ = 0;  // the time of the first of those breaks
  std::optional<double> next_try_;

  std::uint64_t lines_shown_ = 0;
  std::set<std::string> topics_shown_;
  bool slow_workers_reported_ = false;
  bool late_workers_reported_ = false;
  bool work_done_ = false;
  bool ended_ = false;
  bool failed_at_start_ = false;
  std::optional<Failure> failure_;
};

}  // namespace treering
