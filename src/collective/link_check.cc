#include "collective/link_check.h"

#include <algorithm>
#include <array>

#include "collective/group.h"

namespace treering {
namespace {

constexpr double kLongestStall = 10;
constexpr std::size_t kPings = 21;
constexpr std::size_t kBlockBytes = 1U << 20;
constexpr std::size_t kMostBlocks = 64;
constexpr double kEnoughSeconds = 0.25;
// News crosses a hypercube in one pass, and reaches those outside it in two more.
constexpr int kPassesOfNews = 3;
constexpr std::uint64_t kMostNewsBytes = 64U << 20;

class Stalled : public Error {
 public:
  using Error::Error;
};

struct Line {
  Link& link;
  Network& network;
  double patience = 0;  // seconds in which a byte must move
};

// Sends `out` while `in` arrives.
void exchange(const Line& line, std::span<const std::byte> out, std::span<std::byte> in) {
  while (true) {
    const std::size_t sent = line.link.send(out);
    out = out.subspan(sent);
    in = in.subspan(line.link.receive(in));
    if (out.empty() && in.empty()) return;
    if (sent > 0 && !out.empty()) continue;
    const auto events = static_cast<short>((out.empty() ? 0 : POLLOUT) | (in.empty() ? 0 : POLLIN));
    std::array<pollfd, 2> watched = {
        {{line.link.descriptor(), events, 0}, {line.network.interrupt(), POLLIN, 0}}};
    const Clock::time_point start = Clock::now();
    line.network.poll(watched, static_cast<int>(std::min(line.patience * 1e3 + 1, 2e9)));
    if (watched[1].revents != 0) fail<GroupBroken>("{}", kLostDuringCheck);
    if (watched[0].revents == 0 && seconds_between(start) >= line.patience)
      fail<Stalled>("nothing moved for {:g} s", line.patience);
  }
}

template <class T>
T swap_value(const Line& line, T ours) {
  T theirs{};
  exchange(line, std::as_bytes(std::span(&ours, 1)), std::as_writable_bytes(std::span(&theirs, 1)));
  return theirs;
}

double time_round_trip(const Line& line, bool leads) {
  std::array<double, kPings> times{};
  std::array<std::byte, 1> ball{};
  for (double& seconds : times) {
    const Clock::time_point start = Clock::now();
    if (leads) exchange(line, ball, {});
    exchange(line, {}, ball);
    if (!leads) exchange(line, ball, {});
    seconds = seconds_between(start);
  }
  std::ranges::sort(times);
  return times[kPings / 2];
}

double time_blocks(const Line& line) {
  // Each block's first byte says whether its sender has had enough.
  Bytes out(kBlockBytes, std::byte{0x5A});
  Bytes in(kBlockBytes);
  const Clock::time_point start = Clock::now();
  std::size_t blocks = 0;
  try {
    do {
      const bool enough = ++blocks == kMostBlocks || seconds_between(start) > kEnoughSeconds;
      out[0] = enough ? std::byte{1} : std::byte{0};
      exchange(line, out, in);
    } while (out[0] == std::byte{0} && in[0] == std::byte{0});
    return static_cast<double>(blocks * kBlockBytes) / seconds_between(start);
  } catch (const Stalled& error) {
    fail("short messages pass, but long ones do not ({}); check the MTU along the way",
         error.what());
  }
}

std::set<std::size_t> partners_of(std::size_t rank, const std::vector<Peer>& peers) {
  if (peers.size() > kMostWorkersForAllPairs) return Group::neighbours(rank, peers);
  std::set<std::size_t> all;
  for (std::size_t other = 0; other < peers.size(); ++other) {
    if (other != rank) all.insert(other);
  }
  return all;
}

class LinkCheck {
 public:
  LinkCheck(TrackerClient& tracker, const message::Assignment& assignment)
      : rank_(assignment.rank),
        network_(tracker.network()),
        patience_(std::min(tracker.welcome().timeouts.silence, kLongestStall)) {
    const std::set<std::size_t> partners = partners_of(rank_, assignment.peers);
    links_ = tracker.try_links(assignment, partners);
    for (const std::size_t peer : partners) order_.push_back(static_cast<std::uint32_t>(peer));
    // One order for all pairs, so that nobody waits in a circle and most have a partner at once.
    std::ranges::sort(order_, {}, [this](std::uint32_t peer) { return peer ^ rank_; });
    // A partner may first have to give up on each of its other links.
    turn_patience_ = 2 * tracker.welcome().timeouts.silence +
                     2 * patience_ * static_cast<double>(assignment.peers.size());
  }

  std::vector<LinkResult> measure() {
    std::vector<LinkResult> own;
    for (const std::uint32_t peer : order_) {
      LinkResult result{rank_, peer, links_.errors[peer]};
      const std::string problem = with_link(peer, [&](const Line& line) {
        result.round_trip = time_round_trip(line, peer < rank_);
        result.bytes_per_second = time_blocks(line);
      });
      if (result.problem.empty()) result.problem = problem;
      if (peer < rank_) own.push_back(std::move(result));
    }
    return own;
  }

  std::vector<LinkResult> spread(std::vector<LinkResult> known) {
    const auto ends = [](const LinkResult& link) { return std::pair(link.low, link.high); };
    for (int pass = 0; pass < kPassesOfNews; ++pass) {
      for (const std::uint32_t peer : order_) {
        with_link(peer, [&](const Line& line) {
          const Bytes ours = encode(known);
          Bytes theirs(std::min(swap_value<std::uint64_t>(line, ours.size()), kMostNewsBytes));
          exchange(line, ours, theirs);
          std::ranges::move(decode<std::vector<LinkResult>>(theirs), std::back_inserter(known));
        });
        std::ranges::sort(known, {}, ends);
        known.erase(std::ranges::unique(known, {}, ends).begin(), known.end());
      }
    }
    return known;
  }

 private:
  // Once the partner is ready. Returns what went wrong, after which the link is closed.
  template <class Work>
  std::string with_link(std::uint32_t peer, Work work) {
    const auto link = links_.made.find(peer);
    if (link == links_.made.end()) return "it was not made";
    try {
      swap_value({*link->second, network_, turn_patience_}, char{});
      work(Line{*link->second, network_, patience_});
      return "";
    } catch (const GroupBroken&) {
      throw;
    } catch (const Error& error) {
      links_.made.erase(link);
      return error.what();
    }
  }

  std::uint32_t rank_;
  Network& network_;
  double patience_;
  double turn_patience_ = 0;
  TrackerClient::Links links_;
  std::vector<std::uint32_t> order_;
};

}  // namespace

LinkResults check_links(TrackerClient& tracker, const message::Assignment& assignment) {
  LinkCheck check(tracker, assignment);
  LinkResults results{check.measure()};
  results.known = check.spread(results.own);
  for (std::size_t rank = 0; assignment.rank == 0 && rank < assignment.peers.size(); ++rank) {
    const std::set<std::size_t> partners = partners_of(rank, assignment.peers);
    results.links +=
        static_cast<std::size_t>(std::distance(partners.begin(), partners.lower_bound(rank)));
  }
  return results;
}

}  // namespace treering
