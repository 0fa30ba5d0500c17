#pragma once

// What the simulated processes share: time, chance and the network.

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <stdexcept>
#include <vector>

#include "scenario.h"
#include "tracker/server/tracker.h"

namespace treering::simulation {

inline constexpr JobTimeouts kTimeouts{.silence = 3, .rejoin = 15};

class Violation : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

// Between a worker and the tracker. An end that is closed shows once its messages are through.
struct Connection {
  ConnectionId id = 0;
  std::size_t host = 0;
  std::deque<WorkerMessage> to_tracker;
  std::deque<TrackerMessage> to_worker;
  bool worker_closed = false;
  bool tracker_closed = false;
};

// What one rank brings to a collective.
struct Offer {
  FrameHeader header;
  std::uint64_t value = 0;
  Position position;
  Parcel parcel;
  std::map<std::size_t, Bytes> locals;  // by owner
};

// One generation's links. Each rank completes a call in its own time, once all have made it.
struct Links {
  struct Call {
    std::vector<Offer> offers;  // by rank
    std::size_t arrived = 0;
  };

  std::deque<Call> calls;
  std::vector<std::size_t> hosts;  // of those who have linked up
  bool broken = false;
};

struct World {
  std::mt19937_64 random;
  Planner planner;
  double now = 0;
  std::string trace;

  bool tracker_listens = true;
  std::vector<std::shared_ptr<Connection>> connections;
  ConnectionId last_connection = 0;
  std::map<std::pair<std::uint64_t, std::uint32_t>, std::shared_ptr<Links>> links;
  std::vector<bool> cut_off;  // by host: on the other side of a partition from the tracker

  std::size_t below(std::size_t limit) { return random() % limit; }
  bool chance(double share) { return static_cast<double>(below(10'000)) < 10'000 * share; }
  double up_to(double seconds) { return seconds * static_cast<double>(below(1000)) / 1000; }
  Clock::time_point clock() const { return Clock::time_point(to_duration(now)); }
  void note(const std::string& text) { trace += fmt::format("{:6.1f} {}\n", now, text); }
};

}  // namespace treering::simulation
