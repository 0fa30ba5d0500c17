#pragma once

// Chooses the addresses and the port of a listener. For src/net only.

#include <asio/ip/tcp.hpp>
#include <vector>

#include "net/messages.h"

namespace treering {

struct PortRange {
  std::uint16_t low = 0;
  std::uint16_t high = 0;

  explicit operator bool() const { return low > 0; }
};

// Returns the range in TREERING_PORTS, or an empty range if it is not set.
PortRange allowed_ports();

// Returns one or more listening sockets on the same port, by the rules of `listen`.
std::vector<asio::ip::tcp::acceptor> bind_to(asio::io_context& context, const Address& address);

}  // namespace treering
