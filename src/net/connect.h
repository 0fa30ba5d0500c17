#pragma once

// Makes links over TCP on which both sides have proved that they know the job's token. Until then,
// a connection gets a fixed amount of memory and time, and nothing that it sends is parsed.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "io/file.h"
#include "net/link.h"
#include "net/messages.h"
#include "net/reactor.h"
#include "net/token.h"

namespace treering {

inline constexpr std::size_t kMaxPendingHandshakes = 256;

// Identifies the worker that connects. All fields are zero on a connection to the tracker.
struct Caller {
  std::uint64_t tracker = 0;
  std::uint32_t generation = 0;
  std::uint32_t rank = 0;
};

struct Dialled {
  std::unique_ptr<Link> link;       // null on failure, and if Rabit's tracker answered
  std::string local_host;           // our own address on that route
  std::string remote_host;          // the address that answered
  bool listens_everywhere = false;  // the other side listens on all its interfaces
  std::string error;                // why it failed
  bool wrong_token = false;         // if so, trying again cannot help
  Descriptor old_tracker;           // the socket, if Rabit's tracker answered; see kAnyTracker
};

using OnCaller = std::function<void(std::unique_ptr<Link>, Caller)>;

// Returns the address that is bound, whose host may be a list; see `host_to_announce`.
// - An empty host is TREERING_INTERFACE, or else all interfaces. So is a name other than localhost
//   that leads to loopback alone. A name has TREERING_TIMEOUT to resolve.
// - Port 0 takes a free one, within TREERING_PORTS if that is set.
// - `id` tells the listeners of one job apart. The tracker's is 0.
Address listen(Reactor& reactor, const Address& address, const Token& token, OnCaller on_caller,
               std::uint64_t id = 0);

// Tries every address of the host. The first at which the listener with the id `callee` proves the
// token wins.
void dial(Reactor& reactor, const Address& address, const Token& token, Caller caller,
          double timeout, std::function<void(Dialled)> on_done, std::uint64_t callee = 0);

// As `callee`, this accepts our tracker or Rabit's. With Rabit's, only its greeting is exchanged.
inline constexpr std::uint64_t kAnyTracker = 2;

// Connects to the tracker at `address`, which may be ours or Rabit's, and waits for the outcome.
Dialled contact(const Address& address, const Token& token, double timeout);

}  // namespace treering
