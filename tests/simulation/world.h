#pragma once

// Simulated time and chance, and the hosts whose actions they order.

#include <map>
#include <random>
#include <stdexcept>
#include <string>

#include "net/event_loop.h"
#include "net/messages.h"

namespace treering::simulation {

using Action = EventLoop::Action;

inline constexpr JobTimeouts kTimeouts{.silence = 3, .rejoin = 15};

class Violation : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

// The machine of one process. A restarted process gets a new one.
struct Host {
  bool is_alive = true;
  bool is_cut_off = false;  // hosts reach each other only if they agree in this
  Clock::time_point frozen_until;
  Clock::time_point slow_until;  // until then, it runs for a fifth of the time
  Clock::time_point weak_until;  // until then, its own work takes far longer, so that rows move
  std::function<void(const std::exception&)> on_error;  // for an Error from one of its actions
};

class World {
 public:
  explicit World(std::uint64_t seed) : random_(seed) {}

  Clock::time_point now() const { return now_; }
  Clock::time_point in(double seconds) const { return now_ + to_duration(seconds); }
  double seconds() const { return seconds_between({}, now_); }

  // Runs `action` at `time`, or once `host` runs again, or never if it has died by then. Actions
  // of one time run in the order of the calls. A null host stands for the network.
  void at(Clock::time_point time, const Host* host, Action action) {
    actions_.emplace(time, Scheduled{host, std::move(action)});
  }
  // Takes the next action. Returns false if there is none.
  bool step();

  std::uint64_t bits() { return random_(); }
  std::size_t below(std::size_t limit) { return random_() % limit; }
  bool chance(double share) { return static_cast<double>(below(10'000)) < 10'000 * share; }
  double up_to(double most) { return most * static_cast<double>(below(1000)) / 1000; }

  void note(const std::string& text) { trace_ += fmt::format("{:8.3f} {}\n", seconds(), text); }
  const std::string& trace() const { return trace_; }

 private:
  struct Scheduled {
    const Host* host;
    Action action;
  };

  Clock::time_point next_turn_of(const Host& host) const;

  std::mt19937_64 random_;
  Clock::time_point now_;
  std::multimap<Clock::time_point, Scheduled> actions_;
  std::string trace_;
};

}  // namespace treering::simulation
