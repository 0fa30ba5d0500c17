#include "net/mesh.h"

#include <sched.h>

#include <algorithm>
#include <array>

#include "base/cores.h"
#include "base/interrupt.h"
#include "base/system.h"
#include "net/network.h"

namespace treering {
namespace {

// Waking from sleep costs tens of microseconds, and far more on a virtual machine.
constexpr double kSpinSeconds = 300e-6;
// A spin this long may mean that the peer is waiting for our core.
constexpr double kSuspectSeconds = 20e-6;
constexpr double kSecondsBetweenMoves = 5e-3;
// Without a core of its own, a worker offers it to the others for this long before it sleeps.
constexpr double kYieldSeconds = 100e-6;
// The sockets are polled at least this often, so that fast peers cannot hide a failure.
constexpr double kPollSeconds = 1e-3;
// Once the generation is over, what has arrived is still taken, but only for this long.
constexpr double kGraceSeconds = 0.05;
constexpr int kSleepMilliseconds = 200;

// A shared pipe's socket carries only wake-ups, which are read whichever way the bytes go.
pollfd what_to_watch(const Link& link, bool to_send) {
  const short events = to_send && !link.shares_memory() ? POLLOUT : POLLIN;
  return {link.descriptor(), events, 0};
}

}  // namespace

Mesh::Mesh(std::size_t rank, std::vector<Peer> peers, LinksByRank links, WaitPolicy policy)
    : rank_(rank), peers_(std::move(peers)), links_(std::move(links)), policy_(policy) {}

std::string Mesh::name(std::size_t rank) const {
  return fmt::format("rank {} on {}", peers_[rank].task, peers_[rank].host_name);
}

std::vector<std::size_t> Mesh::neighbours() const {
  std::vector<std::size_t> ranks;
  ranks.reserve(links_.size());
  for (const auto& [peer, link] : links_) ranks.push_back(peer);
  return ranks;
}

void Mesh::replace_link(std::size_t peer, std::unique_ptr<Link> link) {
  links_.at(static_cast<std::uint32_t>(peer)) = std::move(link);
}

template <class Use>
auto Mesh::with_link(std::size_t peer, const Use& use) const {
  try {
    return use(link_to(peer));
  } catch (const LinkBroken& broken) {
    fail<GroupBroken>("{} lost its link to {}: {}", name(rank_), name(peer), broken.what());
  }
}

std::size_t Mesh::send_some(std::size_t peer, std::span<const std::byte> bytes) {
  if (bytes.empty()) return 0;
  const std::size_t sent = with_link(peer, [&](Link& link) { return link.send(bytes); });
  traffic_.bytes_sent += sent;
  return sent;
}

std::size_t Mesh::receive_some(std::size_t peer, std::span<std::byte> bytes) {
  if (bytes.empty()) return 0;
  return with_link(peer, [&](Link& link) { return link.receive(bytes); });
}

bool Mesh::some_pipe_is_ready(std::span<const Want> wants) const {
  return std::ranges::any_of(wants, [&](const Want& want) {
    const Link& link = link_to(want.peer);
    return want.to_send ? link.has_room() : !link.arrived().empty();
  });
}

bool Mesh::poll_pipes(std::span<const Want> wants) const {
  // Reading the clock takes a good part of a short message's time.
  constexpr int kTriesPerClock = 32;
  for (int tries = policy_.spin ? kTriesPerClock : 1; tries > 0; --tries) {
    if (some_pipe_is_ready(wants)) return true;
  }
  return false;
}

void Mesh::wait(std::optional<std::size_t> to, std::optional<std::size_t> from) {
  const std::array<Want, 2> wants = {{{from.value_or(0), false}, {to.value_or(0), true}}};
  wait(std::span(wants.begin() + (from ? 0 : 1), wants.end() - (to ? 0 : 1)));
}

void Mesh::wait(std::span<const Want> wants) {
  const Clock::time_point start = policy_.network->now();
  try {
    traffic_.seconds_waited += seconds_between(start, wait_from(start, wants));
  } catch (const GroupBroken&) {
    traffic_.seconds_waited += seconds_between(start, policy_.network->now());
    throw;
  }
}

Clock::time_point Mesh::wait_from(Clock::time_point start, std::span<const Want> wants) {
  const bool only_pipes =
      std::ranges::all_of(wants, [&](const Want& want) { return shares_memory(want.peer); });
  Network& network = *policy_.network;
  Clock::time_point now = start;
  bool may_move = policy_.spin;
  while (true) {
    const double waited = seconds_between(start, now);
    if (waited > kSuspectSeconds && std::exchange(may_move, false)) leave_core_of(wants);
    const bool awake = waited < (policy_.spin ? kSpinSeconds : kYieldSeconds);
    if (awake && !policy_.spin) {
      network.yield();
      now = network.now();
    }
    const bool may_skip_look =
        awake && only_pipes && seconds_between(last_poll_, now) < kPollSeconds;
    if (may_skip_look && poll_pipes(wants)) break;
    const bool ready = !may_skip_look && poll_sockets(wants, !awake);
    now = network.now();
    if (ready) break;
    if (awake) continue;
    check_for_silent_links();
    if (policy_.gauge != nullptr) policy_.gauge->set(waited, peers_[wants.front().peer].task);
    if (waited > policy_.limit) {
      fail(
          "{} waited {:g} s for {}, which is stuck or is itself waiting for a worker that is\n"
          "  next: look at the workers; if one is only slow, raise TREERING_STALL_TIMEOUT",
          name(rank_), policy_.limit, name(wants.front().peer));
    }
  }
  return now;
}

// The kernel tends to wake a worker on its waker's core, and may leave both there for seconds while
// another core is idle. Each would then spin while the other cannot run, so the higher rank moves.
void Mesh::leave_core_of(std::span<const Want> wants) {
  const auto shares_core = [this](const Want& want) {
    if (want.peer > rank_ || peers_[want.peer].machine != peers_[rank_].machine) return false;
    return link_to(want.peer).peer_cpu() == ::sched_getcpu();
  };
  if (seconds_between(left_core_) < kSecondsBetweenMoves ||
      std::ranges::none_of(wants, shares_core))
    return;
  move_to_another_core();
  left_core_ = Clock::now();
}

void Mesh::set_asleep(std::span<const Want> wants, bool asleep) {
  for (const Want& want : wants) link_to(want.peer).set_asleep(asleep);
}

bool Mesh::poll_sockets(std::span<const Want> wants, bool may_sleep) {
  check_interrupt();
  Network& network = *policy_.network;
  std::vector<pollfd> watched;
  watched.reserve(wants.size() + 1);
  for (const Want& want : wants) {
    watched.push_back(what_to_watch(link_to(want.peer), want.to_send));
  }
  watched.push_back({network.interrupt(), POLLIN, 0});
  if (may_sleep) set_asleep(wants, true);
  const bool sleeps = may_sleep && !some_pipe_is_ready(wants);
  network.poll(watched, sleeps ? kSleepMilliseconds : 0);
  if (may_sleep) set_asleep(wants, false);
  const bool ended = watched.back().revents != 0;
  if (!ended) last_poll_ = network.now();
  if (ended && !ended_) ended_ = network.now();
  if (ended && seconds_between(ended_.value(), network.now()) > kGraceSeconds)
    fail<GroupBroken>("the tracker ended the generation");

  // What a peer sent before it closed the link still counts.
  if (some_pipe_is_ready(wants)) return true;
  for (std::size_t i = 0; i < wants.size(); ++i) {
    if (watched[i].revents == 0) continue;
    if (!shares_memory(wants[i].peer)) return true;
    try {
      with_link(wants[i].peer, [](Link& link) { link.take_wake_ups(); });
    } catch (const GroupBroken&) {
      if (!some_pipe_is_ready(wants)) throw;
    }
    if (some_pipe_is_ready(wants)) return true;
  }
  if (ended) fail<GroupBroken>("the tracker ended the generation");
  return false;
}

void Mesh::check_for_silent_links() const {
  for (const auto& entry : links_) with_link(entry.first, [](Link& link) { link.check_silence(); });
}

void Mesh::check(double waited) const {
  check_interrupt();
  if (policy_.network == nullptr) return;  // there is no job
  check_for_silent_links();
  if (policy_.gauge != nullptr) policy_.gauge->set(waited);
  std::vector<pollfd> watched = {{policy_.network->interrupt(), POLLIN, 0}};
  for (const auto& [peer, link] : links_) watched.push_back({link->descriptor(), POLLRDHUP, 0});
  policy_.network->poll(watched, 0);
  auto polled = watched.begin();
  for (const auto& [peer, link] : links_) {
    if ((++polled)->revents == 0) continue;
    fail<GroupBroken>("{} lost its link to {}", name(rank_), name(peer));
  }
  if (watched[0].revents != 0) fail<GroupBroken>("the tracker ended the generation");
  if (waited > policy_.limit) {
    fail<GroupBroken>("{} waited {:g} s for a collective (TREERING_STALL_TIMEOUT)", name(rank_),
                      policy_.limit);
  }
}

}  // namespace treering
