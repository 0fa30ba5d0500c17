#pragma once

#include <cstdint>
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
  // Set under a launcher, which reports each exit and carries out Kill and Restart.
  std::optional<std::uint32_t> max_restarts;
  std::uint32_t min_workers = 0;  // to go on with; 0 for all, unless the workers ask otherwise
  double slow_seconds = 60;       // of waiting, after which the user is told for whom
  bool rank_by_host = true;       // before the name, for workers that come without a task
  bool in_task_0 = false;         // so the next job may have its tracker at the same address
  bool shows_progress = false;

  // Where the wait for a replacement is another than for a first start.
  struct Replacement {
    std::optional<double> seconds;
    std::string advice;  // if none comes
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
  int signal = 0;  // 0 if it exited by itself
  std::int32_t pid = 0;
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
// The last action of a job.
struct End {
  std::optional<Failure> failure;
};

}  // namespace action

using Event = std::variant<event::Received, event::Disconnected, event::Exited, event::Tick>;
using Action = std::variant<action::Send, action::Close, action::Print, action::Notify,
                            action::Kill, action::Restart, action::End>;

// Decides who is in a job. No sockets, threads or clock: the same events at the same times give the
// same actions.
class Tracker {
 public:
  static constexpr double kTickSeconds = 0.1;

  // `id` must be random. It also names the job, unless workers turn out to be in one already.
  Tracker(TrackerOptions options, std::uint64_t id, Clock::time_point now);

  [[nodiscard]] std::vector<Action> step(const Event& event, Clock::time_point now);

  // No more decisions. As after the job's end, the workers' output is still shown.
  void halt() { ended_ = true; }

  // The latest, which may be closed by now.
  ConnectionId connection_of(std::uint32_t task) const { return members_[task].connection; }

 private:
  enum class State : std::uint8_t {
    kAbsent,    // not started yet, or lost
    kExpected,  // in an earlier tracker's generation, and yet to dial this one
    kWaiting,   // for the next generation
    kWorking,   // in its generation, which may be over
    kFinished,  // with the latest generation's work
    kGivenUp,   // the job goes on without it, until it returns
    kExited,    // with status 0, under a launcher
  };

  struct Member {
    State state = State::kAbsent;
    ConnectionId connection = 0;
    Peer peer;
    double heard = 0;  // on the tracker's own clock; if absent, when that began
    std::uint32_t attempt = 0;
    std::uint32_t joins = 0;  // by different processes
    std::int32_t pid = 0;
    std::uint64_t process = 0;
    std::uint32_t generation = 0;  // the last that it was given
    std::string task_name;
    bool movable = false;  // it came without a task
    bool can_shrink = false;
    bool inherited = false;    // from an earlier tracker
    bool established = false;  // it has been through start-up, and holds the job's progress
    bool returning = false;    // it was given up, and is not established again
    std::optional<std::string> lost_because;  // until the launcher reports the exit
    bool killed = false;
    double waited = 0;  // for its peers, as of `waited_at`
    double waited_at = 0;
    bool waits_now = false;
    message::Activity activity;

    bool connected() const {
      return state == State::kWaiting || state == State::kWorking || state == State::kFinished;
    }
  };

  // tracker.cc: events, and generations.
  void on(const event::Received& received);
  void on(const event::Tick& tick);
  void answer_after_failure(const event::Received& late, const Failure& failure);
  void receive(std::uint32_t task, const WorkerMessage& incoming);
  void show(const WorkerMessage& incoming);
  void on_resumed(std::uint32_t task, const message::Resumed& resumed);
  void end_generation();
  void advance();
  bool may_link_again();
  void start_generation();
  void fail_job(Failure failure);

  // arrivals.cc: who gets in.
  void greet(ConnectionId connection, message::Join request);
  void join(ConnectionId connection, const message::Join& request);
  void rejoin(ConnectionId connection, const message::Join& request);
  std::optional<Failure> objection_to(const message::Join& request) const;
  void displace(std::uint32_t task);
  void take_over(const message::Standing& standing);
  void admit(ConnectionId connection, const message::Join& request);

  // vacancies.cc: tasks for those who come without one.
  std::optional<std::uint32_t> task_for(const message::Join& request) const;
  void make_room_for(std::uint32_t task);
  void sort_movable_workers();
  void seat(Member member, std::uint32_t task);

  // departures.cc: who is lost, and what follows.
  void on(const event::Disconnected& disconnected);
  void on(const event::Exited& exited);
  void on_failure(std::uint32_t task, const Failure& failure);
  void on_clean_exit(std::uint32_t task);
  void on_death(const event::Exited& exited);
  void check_isolation();
  void check_silence(std::uint32_t task);
  void check_absence(std::uint32_t task);
  bool go_on_without(std::uint32_t task, const std::string& what_happened);
  void lose(std::uint32_t task, const std::string& why);
  void remove(std::uint32_t task);
  void dismiss(ConnectionId connection, Failure why);
  void fence(std::uint64_t process);
  void kill(std::uint32_t task);

  // status.cc: how the job is doing.
  void note_fault(std::uint32_t task, const std::string& cause);
  void note_activity(Member& member, const message::Heartbeat& heartbeat) const;
  bool waits(const Member& member) const;
  message::Status status() const;
  void name_slow_workers();
  void name_latecomers();

  void send_to_all(const TrackerMessage& message);
  void notify(std::string text) { actions_.emplace_back(action::Notify{std::move(text)}); }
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
  std::set<std::uint64_t> fenced_;  // processes that may not come back
  std::vector<Action> actions_;

  Clock::time_point last_step_;
  double now_ = 0;  // seconds for which the tracker has been running and not stalled
  double last_heard_ = 0;
  std::optional<double> first_join_;
  double job_start_ = 0;
  std::uint32_t restarts_ = 0;
  message::Faults faults_;

  std::uint32_t generation_ = 0;
  bool generation_live_ = false;
  double generation_start_ = 0;
  std::optional<double> broken_since_;
  bool awaits_position_ = false;  // of a program that has started again from the top
  std::string break_cause_;
  bool membership_changed_ = true;
  int breaks_without_loss_ = 0;
  double first_break_ = 0;  // of those
  std::optional<double> next_try_;

  std::uint64_t lines_shown_ = 0;
  std::set<std::string> topics_shown_;
  bool slow_workers_named_ = false;
  bool latecomers_named_ = false;
  bool work_done_ = false;
  bool ended_ = false;
  std::optional<Failure> failure_;
};

}  // namespace treering
