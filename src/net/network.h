#pragma once

// All that a worker needs of the outside to take part in a job: the clock, links, and ways to wait.
// The tests pass in a simulated one, and so run the real worker from a seed.

#include <poll.h>

#include <memory>
#include <mutex>
#include <span>

#include "base/cpu_share.h"
#include "net/connect.h"
#include "net/event_loop.h"

namespace treering {

class Network {
 public:
  virtual ~Network() = default;

  virtual Clock::time_point now() const = 0;
  virtual CpuShare measure_cpu_share(double seconds) = 0;

  // The loop runs beside the worker from `start` to `stop`. An exception from one of its actions
  // ends it, and goes to `on_error`.
  virtual EventLoop& loop() = 0;
  virtual void start(std::function<void(const std::exception&)> on_error) = 0;
  virtual void stop() = 0;

  // These make links, as in connect.h. They are for the loop's thread.
  using OnDialled = std::function<void(Dialled)>;
  virtual void dial_tracker(const Address& address, double timeout, OnDialled on_done) = 0;
  virtual void dial_peer(const Peer& peer, Caller caller, double timeout, OnDialled on_done) = 0;
  // Returns the address to announce, which follows from the route to the tracker.
  virtual Address listen(const Dialled& tracker, OnCaller on_caller) = 0;
  virtual std::uint64_t listener_id() const = 0;

  // The worker's thread waits in these: as a condition variable does, as poll(2), and as
  // sched_yield(2).
  virtual void sleep(std::unique_lock<std::mutex>& lock, double seconds) = 0;
  virtual void poll(std::span<pollfd> watched, int milliseconds) = 0;
  virtual void yield() = 0;

  // Ends `sleep`.
  virtual void wake() = 0;

  // A descriptor that is readable while it is set, so that it ends `poll`.
  virtual int interrupt() const = 0;
  virtual void set_interrupt(bool is_set) = 0;
};

// The real network. `port` is for the peers' links, or 0 for any.
std::shared_ptr<Network> tcp_network(const Token& token, std::uint16_t port);

}  // namespace treering
