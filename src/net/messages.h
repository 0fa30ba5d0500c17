#pragma once

// What workers and the tracker tell each other.

#include <cstdint>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "base/error.h"

namespace treering {

inline constexpr std::uint32_t kMaxWorkers = 16'384;
inline constexpr double kMaxTimeout = 1e7;  // seconds

struct Address {
  std::string host;
  std::uint16_t port = 0;

  std::string text() const { return fmt::format("{}:{}", host, port); }
  auto fields() { return std::tie(host, port); }
};

// A worker, as others know it.
struct Peer {
  std::string host_name;
  Address address;  // where it takes links

  auto fields() { return std::tie(host_name, address); }
};

struct JobTimeouts {
  double silence = 30;  // seconds without a heartbeat after which a worker is dead
  double rejoin = 600;  // seconds to wait for a worker to start, or to be replaced

  auto fields() { return std::tie(silence, rejoin); }
};

namespace message {

// From a worker.

struct Join {
  std::string version;
  std::uint32_t task = 0;
  std::uint32_t attempt = 0;
  std::uint32_t workers = 0;  // 0 if the worker was not told
  Peer peer;
  std::int32_t pid = 0;
  auto fields() { return std::tie(version, task, attempt, workers, peer, pid); }
};

// The tracker answers it in kind.
struct Heartbeat {};

// The sender's group broke, and it waits for the next generation.
struct Broken {
  std::uint32_t generation = 0;
  std::string cause;
  auto fields() { return std::tie(generation, cause); }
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

// From the tracker.

struct Welcome {
  JobTimeouts timeouts;
  bool shows_errors = false;  // the tracker writes to the same terminal as the worker
  auto fields() { return std::tie(timeouts, shows_errors); }
};

struct Assignment {
  std::uint64_t job = 0;
  std::uint32_t generation = 0;
  std::uint32_t rank = 0;
  std::uint32_t restarts = 0;
  std::uint64_t lines_shown = 0;
  double job_seconds = 0;   // since the first worker joined
  std::vector<Peer> peers;  // by rank
  auto fields() {
    return std::tie(job, generation, rank, restarts, lines_shown, job_seconds, peers);
  }
};

struct GenerationOver {
  std::uint32_t generation = 0;
  auto fields() { return std::tie(generation); }
};

// Everyone has finished.
struct Done {};

// This process alone must go. The job goes on.
struct Dismissed {
  Failure failure;
  auto fields() { return std::tie(failure); }
};

// In either direction: the job has failed.
struct Failed {
  Failure failure;
  auto fields() { return std::tie(failure); }
};

}  // namespace message

using WorkerMessage =
    std::variant<message::Join, message::Heartbeat, message::Broken, message::Resumed,
                 message::Line, message::Notice, message::Finished, message::Failed>;
using TrackerMessage =
    std::variant<message::Welcome, message::Assignment, message::GenerationOver, message::Done,
                 message::Dismissed, message::Failed, message::Heartbeat>;

}  // namespace treering
