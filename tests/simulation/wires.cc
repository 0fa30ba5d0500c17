#include "wires.h"

#include <algorithm>

#include "net/record_link.h"

namespace treering::simulation {
namespace {

constexpr double kRedialSeconds = 0.2;
constexpr const char* kClosed = "its connection closed";

}  // namespace

class Wires::Wire final : public Link {
 public:
  Wire(Wires& wires, int descriptor) : wires_(wires), descriptor_(descriptor) {}
  ~Wire() override { wires_.close(descriptor_); }

  std::size_t send(std::span<const std::byte> bytes) override {
    return wires_.send(descriptor_, bytes);
  }
  std::size_t receive(std::span<std::byte> bytes) override {
    return wires_.receive(descriptor_, bytes);
  }
  int descriptor() const override { return descriptor_; }
  void limit_silence(double seconds, Reader /*reader*/) override {
    wires_.end(descriptor_).silence_limit = seconds;
    wires_.await_timeout(descriptor_);
  }

 private:
  Wires& wires_;
  int descriptor_;
};

class Wires::Watch final : public EventLoop::Watch {
 public:
  Watch(Wires& wires, int descriptor) : wires_(wires), descriptor_(descriptor) {}
  ~Watch() override {
    wires_.end(descriptor_).on_readable = wires_.end(descriptor_).on_writable = {};
  }

  void when_readable(Action action) override {
    wires_.end(descriptor_).on_readable = std::move(action);
    wires_.notify(descriptor_);
  }
  void when_writable(Action action) override {
    wires_.end(descriptor_).on_writable = std::move(action);
    wires_.notify(descriptor_);
  }

 private:
  Wires& wires_;
  int descriptor_;
};

Wires::Wires(World& world)
    : world_(world),
      latency_(world.chance(0.5) ? 0.001 : 0.02),
      window_(world.chance(0.2) ? 1000 : 100'000) {}

void Wires::listen(std::uint64_t id, Host& host, OnCaller on_caller) {
  listeners_[id] = {&host, std::move(on_caller)};
}

void Wires::dial(Host& host, std::uint64_t id, Caller caller, double timeout,
                 const Network::OnDialled& on_done) {
  world_.at(world_.in(world_.up_to(3 * latency_)), &host, [=, this, &host] {
    const Host* const callee = listeners_[id].host;
    const bool is_silent = callee != nullptr && (callee->is_cut_off != host.is_cut_off ||
                                                 world_.now() < callee->frozen_until);
    if (is_silent && timeout > kRedialSeconds) {
      return world_.at(world_.in(kRedialSeconds), &host, [=, this, &host] {
        dial(host, id, caller, timeout - kRedialSeconds, on_done);
      });
    }
    if (is_silent) return on_done({.error = "no answer"});
    if (callee == nullptr || !callee->is_alive) return on_done({.error = "Connection refused"});
    connect(host, id, caller, on_done);
  });
}

void Wires::connect(Host& host, std::uint64_t id, Caller caller,
                    const Network::OnDialled& on_done) {
  const Listener listener = listeners_[id];
  const int dialler = descriptors();
  for (Host* const owner : {&host, listener.host})
    ends_.push_back({.host = owner, .to_tracker = id == kTracker});
  const auto link = [this](int descriptor, Side side) {
    return checked_link(std::make_unique<Wire>(*this, descriptor), {}, side);
  };
  world_.at(world_.in(world_.up_to(latency_)), listener.host,
            [=] { listener.on_caller(link(dialler + 1, Side::kListener), caller); });
  on_done({.link = link(dialler, Side::kDialler), .remote_host = "127.0.0.1"});
}

std::unique_ptr<EventLoop::Watch> Wires::watch(int descriptor) {
  return std::make_unique<Watch>(*this, descriptor);
}

short Wires::ready_events(const pollfd& watched) const {
  const End& own = end(watched.fd);
  if (!own.broken.empty()) return watched.events;
  const int ready =
      (own.arrived.empty() ? 0 : POLLIN) | (end(watched.fd ^ 1).unread < window_ ? POLLOUT : 0);
  return static_cast<short>(ready & watched.events);
}

bool Wires::is_separated(int descriptor) const {
  return end(descriptor).host->is_cut_off != end(descriptor ^ 1).host->is_cut_off;
}

std::size_t Wires::send(int descriptor, std::span<const std::byte> bytes) {
  const End& own = end(descriptor);
  if (own.is_closed || !own.broken.empty()) throw LinkBroken(own.is_closed ? kClosed : own.broken);
  std::size_t count = std::min(bytes.size(), window_ - end(descriptor ^ 1).unread);
  if (count == 0) return 0;
  if (world_.chance(0.05)) count = 1 + world_.below(count);
  Bytes packet(bytes.data(), bytes.data() + count);
  if (flips_due_ > 0) {
    --flips_due_;
    ++flips_;
    const std::size_t bit = world_.below(8 * count);
    packet[bit / 8] ^= std::byte{1} << bit % 8;
  }
  dispatch(descriptor ^ 1, std::move(packet));
  for (++packets_; !after_packets_.empty() && after_packets_.begin()->first <= packets_;)
    world_.at(world_.now(), nullptr, after_packets_.extract(after_packets_.begin()).mapped());
  return count;
}

std::size_t Wires::receive(int descriptor, std::span<std::byte> bytes) {
  End& own = end(descriptor);
  if (own.arrived.empty() && !own.broken.empty()) throw LinkBroken(own.broken);
  const std::size_t count = std::min(bytes.size(), own.arrived.size());
  std::copy_n(own.arrived.begin(), count, bytes.begin());
  own.arrived.erase(own.arrived.begin(), own.arrived.begin() + static_cast<std::ptrdiff_t>(count));
  if (std::exchange(own.unread, own.unread - count) == window_) notify(descriptor ^ 1);
  return count;
}

void Wires::close(int descriptor) {
  if (!std::exchange(end(descriptor).is_closed, true)) dispatch(descriptor ^ 1, {});
}

void Wires::dispatch(int to, Bytes bytes) {
  End& receiver = end(to);
  receiver.unread += bytes.size();
  receiver.coming.push_back({world_.in(world_.up_to(latency_)), std::move(bytes)});
  world_.at(receiver.coming.back().due, nullptr, [this, to] { deliver(to); });
}

void Wires::deliver(int to) {
  End& receiver = end(to);
  if (is_separated(to) || !receiver.broken.empty()) return;
  for (auto& coming = receiver.coming; !coming.empty() && coming.front().due <= world_.now();
       coming.pop_front()) {
    const Bytes& bytes = coming.front().bytes;
    if (bytes.empty()) receiver.broken = kClosed;
    receiver.arrived.insert(receiver.arrived.end(), bytes.begin(), bytes.end());
  }
  notify(to);
}

void Wires::notify(int descriptor) {
  const End& own = end(descriptor);
  if (own.is_closed) return;
  const auto run_if_ready = [&](Action End::* waiting, short event) {
    if (!(own.*waiting) || ready_events({descriptor, event}) == 0) return;
    world_.at(world_.now(), own.host, [this, descriptor, waiting] {
      if (const Action action = std::exchange(end(descriptor).*waiting, {})) action();
    });
  };
  run_if_ready(&End::on_readable, POLLIN);
  run_if_ready(&End::on_writable, POLLOUT);
  if (const Action& action = on_change_[own.host]; action && !own.to_tracker) action();
}

void Wires::bury(Host& host) {
  host.is_alive = false;
  on_change_.erase(&host);
  for (int descriptor = 0; descriptor < descriptors(); ++descriptor) {
    End& own = end(descriptor);
    if (own.host != &host) continue;
    close(descriptor);
    // These may be the last owners of a Channel's state.
    const Action reader = std::exchange(own.on_readable, {});
    const Action writer = std::exchange(own.on_writable, {});
  }
}

void Wires::after_packets(std::size_t count, Action action) {
  after_packets_.emplace(packets_ + count, std::move(action));
}

// The other end learns of it from the reset that answers its next packet.
void Wires::break_end(int descriptor, const std::string& why) {
  if (end(descriptor).broken.empty()) end(descriptor).broken = why;
  notify(descriptor);
  close(descriptor);
}

void Wires::reset_connections(const Host& host, bool to_tracker) {
  for (int descriptor = 0; descriptor < descriptors(); ++descriptor) {
    if (end(descriptor).host == &host && end(descriptor).to_tracker == to_tracker)
      break_end(descriptor, kClosed);
  }
}

void Wires::follow_partition() {
  for (int descriptor = 0; descriptor < descriptors(); ++descriptor) {
    End& own = end(descriptor);
    if (!is_separated(descriptor)) {
      if (std::exchange(own.separated_since, std::nullopt)) deliver(descriptor);
    } else if (!own.separated_since) {
      own.separated_since = world_.now();
      await_timeout(descriptor);
    }
  }
}

void Wires::await_timeout(int descriptor) {
  const End& own = end(descriptor);
  if (!own.separated_since || !own.silence_limit) return;
  world_.at(world_.in(*own.silence_limit), nullptr,
            [this, descriptor, since = own.separated_since] {
              if (end(descriptor).separated_since == since)
                break_end(descriptor, "Connection timed out");
            });
}

}  // namespace treering::simulation
