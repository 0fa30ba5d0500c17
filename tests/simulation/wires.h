#pragma once

// The simulated network. Its connections carry bytes as TCP does: late, in pieces, and within a
// window. The product's checksummed records run on top of them.

#include <deque>
#include <optional>
#include <vector>

#include "base/serial.h"
#include "net/network.h"
#include "world.h"

namespace treering::simulation {

class Wires {
 public:
  static constexpr std::uint64_t kTracker = 0;  // its listener's id

  explicit Wires(World& world);

  // Listens for as long as `host` lives.
  void listen(std::uint64_t id, Host& host, OnCaller on_caller);
  void dial(Host& host, std::uint64_t id, Caller caller, double timeout,
            const Network::OnDialled& on_done);

  std::unique_ptr<EventLoop::Watch> watch(int descriptor);
  short ready_events(const pollfd& watched) const;
  // Runs `action` at once whenever one of the host's descriptors may have become ready.
  void on_change(const Host& host, Action action) { on_change_[&host] = std::move(action); }

  // Marks the host as dead, and closes its connections as its kernel would.
  void bury(Host& host);

  // The rest makes faults.

  // Runs `action` just after that many more packets have been sent.
  void after_packets(std::size_t count, Action action);
  void flip_a_bit_in_the_next_packet() { ++flips_due_; }
  std::size_t flips() const { return flips_; }
  void reset_connections(const Host& host, bool to_tracker);
  // Call this after a change of any host's `is_cut_off`.
  void follow_partition();

 private:
  class Wire;
  class Watch;

  struct Packet {
    Clock::time_point due;
    Bytes bytes;  // empty for the end of the stream
  };

  // One end of a connection. The other end of descriptor d is d ^ 1.
  struct End {
    Host* host = nullptr;
    bool to_tracker = false;
    std::deque<Packet> coming;
    Bytes arrived;
    std::size_t unread = 0;  // the bytes in those two
    bool is_closed = false;
    std::string broken;  // the error, once `arrived` has been read
    std::optional<double> silence_limit;
    std::optional<Clock::time_point> separated_since;
    Action on_readable;
    Action on_writable;
  };

  struct Listener {
    Host* host = nullptr;
    OnCaller on_caller;
  };

  End& end(int descriptor) { return ends_[static_cast<std::size_t>(descriptor)]; }
  const End& end(int descriptor) const { return ends_[static_cast<std::size_t>(descriptor)]; }
  bool is_separated(int descriptor) const;
  int descriptors() const { return static_cast<int>(ends_.size()); }

  void connect(Host& host, std::uint64_t id, Caller caller, const Network::OnDialled& on_done);
  std::size_t send(int descriptor, std::span<const std::byte> bytes);
  std::size_t receive(int descriptor, std::span<std::byte> bytes);
  void close(int descriptor);
  void dispatch(int to, Bytes bytes);
  void deliver(int to);
  void await_timeout(int descriptor);
  void break_end(int descriptor, const std::string& why);
  void notify(int descriptor);

  World& world_;
  double latency_;
  std::size_t window_;
  std::deque<End> ends_;
  std::map<std::uint64_t, Listener> listeners_;
  std::map<const Host*, Action> on_change_;
  std::size_t packets_ = 0;
  std::multimap<std::size_t, Action> after_packets_;
  std::size_t flips_due_ = 0;
  std::size_t flips_ = 0;
};

// The event loop of one host.
class HostLoop final : public EventLoop {
 public:
  HostLoop(World& world, Wires& wires, const Host& host)
      : world_(world), wires_(wires), host_(host) {}

  void post(Action action) override { after(0, std::move(action)); }
  void after(double seconds, Action action) override {
    world_.at(world_.in(seconds), &host_, std::move(action));
  }
  std::unique_ptr<Watch> watch(int descriptor) override { return wires_.watch(descriptor); }

 private:
  World& world_;
  Wires& wires_;
  const Host& host_;
};

}  // namespace treering::simulation
