#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/system.h"
#include "net/link.h"
#include "net/messages.h"

namespace treering {

class Network;

// A link broke, or the tracker ended the generation. The buffers of the call that threw hold
// garbage, and the group is of no further use; a Session makes the next one.
class GroupBroken : public Error {
 public:
  using Error::Error;
};

using LinksByRank = std::map<std::uint32_t, std::unique_ptr<Link>>;

// Records a long wait for a peer. Each heartbeat reads and resets it.
struct WaitGauge {
  std::atomic<double> seconds = 0;
  std::atomic<std::uint32_t> task = kAnyTask;

  void set(double waited, std::uint32_t awaited = kAnyTask) {
    task = awaited;
    seconds = waited;
  }
};

struct WaitPolicy {
  Network* network = nullptr;  // its interrupt is set when the generation is over
  double limit = 3600;         // seconds to wait for a peer that is alive but never makes the call
  bool spin = false;  // poll briefly before sleeping; only wise with a core for each worker
  WaitGauge* gauge = nullptr;
};

struct Traffic {
  std::uint64_t bytes_sent = 0;
  double seconds_waited = 0;
};

// One worker's direct links to its peers in one generation. It moves bytes on the calling thread.
class Mesh {
 public:
  // Makes the mesh of a worker that is alone.
  Mesh() : peers_{{.host_name = host_name()}} {}
  Mesh(std::size_t rank, std::vector<Peer> peers, LinksByRank links, WaitPolicy policy);

  std::size_t rank() const { return rank_; }
  std::size_t size() const { return peers_.size(); }

  const std::vector<Peer>& peers() const { return peers_; }

  // "rank 2 on node-a"
  std::string name(std::size_t rank) const;

  // Returns the ranks to which there is a link, in ascending order.
  std::vector<std::size_t> neighbours() const;
  bool shares_memory(std::size_t peer) const { return link_to(peer).shares_memory(); }
  void replace_link(std::size_t peer, std::unique_ptr<Link> link);

  const Traffic& traffic() const { return traffic_; }
  void add_wait(double seconds) { traffic_.seconds_waited += seconds; }

  // As Link's `send` and `receive`, but a broken link throws GroupBroken.
  std::size_t send_some(std::size_t peer, std::span<const std::byte> bytes);
  std::size_t receive_some(std::size_t peer, std::span<std::byte> bytes);

  // Zero-copy receive: returns bytes that wait in shared memory. It returns none on a TCP link.
  std::span<const std::byte> arrived(std::size_t peer) const { return link_to(peer).arrived(); }
  void consume(std::size_t peer, std::size_t bytes) { link_to(peer).consume(bytes); }

  struct Want {
    std::size_t peer = 0;
    bool to_send = false;  // false to wait for data to receive
  };
  // Returns when one of the links may be ready.
  void wait(std::span<const Want> wants);
  void wait(std::optional<std::size_t> to, std::optional<std::size_t> from);

  // Throws GroupBroken if a link has closed, the generation is over, or `waited` seconds exceed the
  // limit. It is for a caller that waits for its peers by other means, such as NCCL.
  void check(double waited) const;

 private:
  // Returns the time of its last reading of the clock.
  Clock::time_point wait_from(Clock::time_point start, std::span<const Want> wants);
  bool some_pipe_is_ready(std::span<const Want> wants) const;
  bool poll_pipes(std::span<const Want> wants) const;
  void leave_core_of(std::span<const Want> wants);
  void set_asleep(std::span<const Want> wants, bool asleep);
  // Returns true if one of the links may be ready.
  bool poll_sockets(std::span<const Want> wants, bool may_sleep);
  void check_for_silent_links() const;
  Link& link_to(std::size_t peer) const { return *links_.at(static_cast<std::uint32_t>(peer)); }
  template <class Use>
  auto with_link(std::size_t peer, const Use& use) const;

  std::size_t rank_ = 0;
  std::vector<Peer> peers_;
  LinksByRank links_;
  WaitPolicy policy_;
  Clock::time_point last_poll_;
  Clock::time_point left_core_;
  std::optional<Clock::time_point> ended_;  // when it first saw that the generation is over
  Traffic traffic_;
};

}  // namespace treering
