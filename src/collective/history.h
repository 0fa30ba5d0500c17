#pragma once

// What a worker keeps so that others can be restarted, and the rules by which a new generation
// distributes it. It does no I/O: Replay drives it over a Group, and the tests in a simulation.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/serial.h"
#include "collective/frame.h"

namespace treering {

// A rank's local state is also held by this many ranks after it.
inline constexpr std::size_t kReplicas = 2;

inline constexpr std::string_view kNoLog =
    "the job cannot recover, as it kept no log of its latest calls\n  next: allow restarts, "
    "checkpoint more often, or raise TREERING_LOG_LIMIT";

struct LoggedCall {
  FrameHeader call;
  Bytes result;
  std::function<Bytes()> fetch;      // if set, `result` is empty, and this fetches it from a GPU
  std::vector<std::uint32_t> tasks;  // that made the call; empty unless the job may shrink

  auto fields() { return std::tie(call, result, tasks); }
};

struct Checkpoint {
  Bytes global;
  // The local state of this rank, and then of the ranks before it. Empty without local state.
  std::vector<Bytes> locals;
};

// How far one rank has come.
struct Position {
  std::uint64_t version = 0;
  std::uint64_t set_up_calls = 0;
  std::uint64_t calls = 0;  // since the checkpoint
  bool has_locals = false;
  bool staged = false;  // it has reached the barrier of the next checkpoint
  bool set_up_dropped = false;
  bool log_dropped = false;

  auto fields() {
    return std::tie(version, set_up_calls, calls, has_locals, staged, set_up_dropped, log_dropped);
  }
};

// What a new generation does to bring everyone to the position of its foremost rank.
struct RecoveryPlan {
  std::string failure;  // if not empty, nothing else counts
  std::uint64_t version = 0;
  std::size_t source = 0;
  bool needs_parcel = false;
  bool with_checkpoint = false;
  std::uint64_t first_set_up_call = 0;
  std::uint64_t first_call = 0;
  std::map<std::size_t, std::size_t> local_sources;  // a rank that holds it, by the state's owner
};

// Every rank computes the same plan from the positions of all ranks.
RecoveryPlan plan_recovery(std::span<const Position> positions);

// What the plan's source broadcasts to all ranks.
struct Parcel {
  Bytes global;
  std::vector<LoggedCall> set_up_calls;
  std::vector<LoggedCall> calls;

  auto fields() { return std::tie(global, set_up_calls, calls); }
};

// It has two parts. The record of the job is the same on all ranks after `adopt`. The program's own
// place in it is behind while the program replays.
class History {
 public:
  History(std::size_t rank, std::size_t size, std::uint64_t log_limit)
      : rank_(rank), size_(size), log_limit_(log_limit) {}

  // The program's side. These throw if it strays from what its predecessor did.

  // The result of the program's next call, if the job has made it already. Valid until a change.
  const Bytes* recall(const FrameHeader& call);
  // The call whose result `recall` has just returned.
  const LoggedCall& recalled() const { return current_log().at(next_ - 1); }
  // Whether the next call, with that many bytes, can be logged. If not, call `give_up_logging`.
  bool has_room(std::uint64_t bytes) const;
  // Returns false if logging had been given up already.
  bool give_up_logging();
  // Returns a buffer for the next call's result. Its contents are arbitrary.
  Bytes room_for(std::size_t bytes);
  void record(LoggedCall done);

  // Ends the set-up calls. Null if there is no checkpoint.
  const Checkpoint* load();
  // Whether the job has taken the program's next checkpoint already.
  bool recall_checkpoint();
  void stage(Checkpoint next) { staged_ = std::move(next); }
  void commit();
  // Throws if the job has made calls that the program has yet to replay.
  void check_at_end(const FrameHeader& call) const;

  std::uint64_t own_version() const { return own_version_; }
  bool in_set_up() const { return in_set_up_; }

  // Recovery's side.

  Position position() const;
  std::span<const LoggedCall> set_up_calls() const { return set_up_calls_; }
  // False if a failure at this moment is sure to end the job.
  bool may_recover() const { return !set_up_dropped_ && (!log_dropped_ || staged_); }
  Parcel pack(const RecoveryPlan& plan) const;
  const Bytes& local_of(const RecoveryPlan& plan, std::size_t owner) const;
  bool keeps_local_of(std::size_t owner) const { return distance_to(owner) <= kReplicas; }
  // Applies the plan in one step, which another failure cannot interrupt. `locals` is by owner.
  void adopt(const RecoveryPlan& plan, Parcel parcel, std::map<std::size_t, Bytes> locals);

 private:
  std::size_t distance_to(std::size_t owner) const { return (rank_ + size_ - owner) % size_; }
  const std::vector<LoggedCall>& current_log() const { return in_set_up_ ? set_up_calls_ : calls_; }
  void check_not_stale() const;
  void go_to_checkpoint();
  void move_to(std::uint64_t version, Checkpoint checkpoint);

  std::size_t rank_;
  std::size_t size_;
  std::uint64_t log_limit_;

  std::uint64_t version_ = 0;
  Checkpoint checkpoint_;
  std::optional<Checkpoint> staged_;
  std::vector<LoggedCall> set_up_calls_;
  std::vector<LoggedCall> calls_;
  // Calls from before the checkpoint. Their buffers are reused, as new ones cost more than a call.
  std::vector<LoggedCall> spare_;
  std::uint64_t set_up_bytes_ = 0;
  std::uint64_t call_bytes_ = 0;
  bool set_up_dropped_ = false;
  bool log_dropped_ = false;

  bool in_set_up_ = true;
  std::uint64_t own_version_ = 0;
  std::size_t next_ = 0;  // among the set-up calls, or those since the checkpoint
};

}  // namespace treering
