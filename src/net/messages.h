#pragma once

// The messages between workers and the tracker.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "base/cores.h"
#include "base/error.h"
#include "base/progress_bar.h"
#include "base/setting.h"
#include "base/system.h"

namespace treering {

inline constexpr std::uint32_t kMaxWorkers = 16'384;
inline constexpr std::uint32_t kAnyTask = ~std::uint32_t{0};  // for the tracker to choose

// The job's archive is a string of bytes that the tracker holds; see collective/job_archive.h.
inline constexpr std::size_t kMaxArchiveBytes = 288U << 20;
inline constexpr std::size_t kArchivePieceBytes = 256U << 10;

struct Address {
  std::string host;  // see addresses.h
  std::uint16_t port = 0;

  std::string text() const;
  auto fields() { return std::tie(host, port); }
};

enum class LinkWish : std::uint8_t { kAuto, kTcp, kSharedMemory };

// What the other workers know of a worker.
struct Peer {
  std::string host_name;
  Address address;         // where it accepts links
  std::uint32_t task = 0;  // Its rank, unless the job has shrunk. Notices name it by this number.
  // A random id, because on another host its address may lead to another worker.
  std::uint64_t listener = 0;
  CoreLimits cores;
  std::uint64_t machine = 0;
  LinkWish wish = LinkWish::kAuto;

  auto fields() { return std::tie(host_name, address, task, listener, cores, machine, wish); }
};

struct JobTimeouts {
  double silence = 30;  // seconds without a heartbeat after which a worker is dead
  double rejoin = 600;  // seconds to wait for a worker to start, or to be replaced

  auto fields() { return std::tie(silence, rejoin); }
};

namespace message {

struct Fault {
  double seconds = 0;      // when the tracker learnt of it, counted from the job's start
  std::uint32_t task = 0;  // kAnyTask if no worker was lost
  std::string cause;
  auto fields() { return std::tie(seconds, task, cause); }
};

struct Faults {
  std::uint64_t count = 0;
  std::vector<Fault> first;  // only the earliest, if there are very many
  auto fields() { return std::tie(count, first); }
};

// Workers send the following messages.

enum class Stage : std::uint8_t { kWaiting, kWorking, kFinished };

// A worker's view of its job. A restarted tracker rebuilds its state from these.
struct Standing {
  std::uint64_t job = 0;  // 0 before its first assignment
  std::uint32_t generation = 0;
  Stage stage = Stage::kWaiting;
  bool established = false;
  std::vector<std::uint32_t> tasks;  // the members of that generation
  std::uint32_t restarts = 0;
  std::uint64_t lines = 0;  // how many lines of output have been shown
  double job_seconds = 0;
  Faults faults;
  auto fields() {
    return std::tie(job, generation, stage, established, tasks, restarts, lines, job_seconds,
                    faults);
  }
};

struct Join {
  std::string version;
  std::uint32_t task = 0;
  std::uint32_t attempt = 0;
  std::uint32_t workers = 0;  // 0 if the worker was not told
  Peer peer;
  std::int32_t pid = 0;
  std::uint64_t process = 0;         // random; tells a worker that reconnects from its rivals
  bool can_shrink = false;           // it can take over the work of others
  std::uint32_t min_workers = 0;     // 0 to leave that to the tracker
  std::optional<Standing> standing;  // if a tracker has welcomed it before
  // Orders the workers that ask for kAnyTask, and matches a replacement to its task.
  std::string task_name;
  std::vector<Setting> command;    // what all workers of a job must have in common
  std::uint64_t invocation = 0;    // a checksum of its own command line and working directory
  std::optional<Failure> failure;  // if it could not start, and joins only to say so
  auto fields() {
    return std::tie(version, task, attempt, workers, peer, pid, process, can_shrink, min_workers,
                    standing, task_name, command, invocation, failure);
  }
};

// What a worker is doing, for `treering status`.
struct Activity {
  std::string devices;
  std::string place;                 // "reading", "round 31"
  std::string call;                  // its latest collective
  std::uint32_t awaited = kAnyTask;  // if it waits, and knows for whom
  auto fields() { return std::tie(devices, place, call, awaited); }
};

// The tracker replies with a Heartbeat too.
struct Heartbeat {
  double waited = 0;  // seconds for which the sender has been waiting for its peers
  Activity activity;
  auto fields() { return std::tie(waited, activity); }
};

// The sender's group broke, and it waits for the next generation.
struct Broken {
  std::uint32_t generation = 0;
  std::string cause;
  bool progressed = false;  // in that generation
  bool damaged = false;     // a result failed its check, which explains the others' breaks
  auto fields() { return std::tie(generation, cause, progressed, damaged); }
};

// The group has caught up and is back at work.
struct Resumed {
  std::uint32_t generation = 0;
  std::string position;
  auto fields() { return std::tie(generation, position); }
};

// A line of the job's output. Lines are numbered, so sending one twice does no harm.
struct Line {
  std::uint64_t number = 0;
  std::string text;
  auto fields() { return std::tie(number, text); }
};

// A program's own output, shown as often as it is sent.
struct Text {
  std::string text;
  auto fields() { return std::tie(text); }
};

// A notice for the user. Only the first of each topic is shown.
struct Notice {
  std::string topic;
  std::string text;
  auto fields() { return std::tie(topic, text); }
};

struct Finished {
  std::uint32_t generation = 0;
  auto fields() { return std::tie(generation); }
};

// How far the job has come, in terms that are the same for every start of its program. So work
// that is done again after a loss passes no milestone.
struct Milestone {
  std::uint64_t stage = 0;   // it rises with each of a program's checkpoints
  std::uint64_t call = 0;    // the program's call in that stage that trains
  std::uint64_t rounds = 0;  // of the model in that call

  // The rounds of a call that has returned. A script that trains a file's model further at each of
  // its starts, and then dies, would otherwise make progress for ever.
  static constexpr std::uint64_t kAllRounds = UINT64_MAX;

  // Moves up to `other`. Returns true if that lay ahead.
  bool advance_to(const Milestone& other) {
    if (std::tie(stage, call, rounds) >= std::tie(other.stage, other.call, other.rounds))
      return false;
    *this = other;
    return true;
  }
  auto fields() { return std::tie(stage, call, rounds); }
};

// The sender has checkpoints to write if it is stopped, so a launcher should give it time.
struct SavesOnStop {};

// Any client with the token may send this instead of a Join. The reply is a Status.
struct Ask {};

// From rank 0, it replaces the archive from `offset` on. From the tracker, it answers FetchArchive,
// and is empty at the archive's end.
struct ArchivePiece {
  std::uint64_t offset = 0;
  std::vector<std::byte> bytes;
  auto fields() { return std::tie(offset, bytes); }
};

struct FetchArchive {
  std::uint64_t offset = 0;
  auto fields() { return std::tie(offset); }
};

// The tracker sends the following messages.

struct Welcome {
  JobTimeouts timeouts;
  bool shows_errors = false;  // the tracker writes to the same terminal as the worker
  bool restarts_allowed = true;
  bool in_task_0 = false;  // the tracker runs inside task 0, so they freeze together
  bool shows_progress = false;
  Faults faults;
  std::uint64_t archive_size = 0;
  auto fields() {
    return std::tie(timeouts, shows_errors, restarts_allowed, in_task_0, shows_progress, faults,
                    archive_size);
  }
};

struct Assignment {
  std::uint64_t job = 0;
  std::uint64_t tracker = 0;  // its id, since a restarted tracker may repeat a generation's number
  std::uint32_t generation = 0;
  std::uint32_t rank = 0;
  std::uint32_t restarts = 0;
  std::uint64_t lines_shown = 0;
  double job_seconds = 0;   // since the first worker joined
  std::vector<Peer> peers;  // by rank
  Faults faults;
  bool may_shrink = false;  // the job would go on without a worker that stays lost
  Milestone reached;
  std::optional<std::uint64_t> archive_size;  // absent if the tracker cannot outlive all workers
  auto fields() {
    return std::tie(job, tracker, generation, rank, restarts, lines_shown, job_seconds, peers,
                    faults, may_shrink, reached, archive_size);
  }
};

struct GenerationOver {
  std::uint32_t generation = 0;
  auto fields() { return std::tie(generation); }
};

// All workers have finished.
struct Done {};

// Only this process must exit. The job continues.
struct Dismissed {
  Failure failure;
  auto fields() { return std::tie(failure); }
};

struct RankStatus {
  std::string host;
  std::int32_t pid = 0;
  std::string state;
  Activity activity;
  double waited = 0;
  std::optional<double> silence;  // seconds since it was heard, if it is connected
  auto fields() { return std::tie(host, pid, state, activity, waited, silence); }
};

struct Status {
  double seconds = 0;
  std::uint32_t generation = 0;
  Faults faults;
  std::vector<RankStatus> ranks;
  auto fields() { return std::tie(seconds, generation, faults, ranks); }
};

// Acknowledges pieces, each time that the archive grows past a multiple of kArchivePieceBytes.
struct ArchiveSize {
  std::uint64_t size = 0;
  auto fields() { return std::tie(size); }
};

// In either direction: the job has failed.
struct Failed {
  Failure failure;
  auto fields() { return std::tie(failure); }
};

}  // namespace message

using WorkerMessage =
    std::variant<message::Join, message::Heartbeat, message::Broken, message::Resumed,
                 message::Line, message::Notice, message::Finished, message::Failed, message::Text,
                 message::Ask, Progress, message::SavesOnStop, message::Milestone,
                 message::ArchivePiece, message::FetchArchive>;
using TrackerMessage =
    std::variant<message::Welcome, message::Assignment, message::GenerationOver, message::Done,
                 message::Dismissed, message::Failed, message::Heartbeat, message::Status,
                 message::ArchivePiece, message::ArchiveSize>;

}  // namespace treering
