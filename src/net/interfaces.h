#pragma once

// This machine's network interfaces. For src/net only, since it includes Asio.

#include <asio/ip/address.hpp>
#include <optional>
#include <string>
#include <vector>

namespace treering {

using Ip = asio::ip::address;

struct InterfaceAddress {
  std::string interface;
  Ip ip;
};

// Returns nothing if the text is not an IP address.
std::optional<Ip> parse_ip(const std::string& text);

// True for a link-local IPv6 address, which is unusable without the name of an interface.
inline bool needs_zone(const Ip& ip) { return ip.is_v6() && ip.to_v6().is_link_local(); }

// Returns the addresses of the interfaces that are up, the most reachable first.
std::vector<InterfaceAddress> interface_addresses();

// Returns the addresses that TREERING_INTERFACE selects, in its order. The list is empty only if
// the variable is not set.
std::vector<InterfaceAddress> named_addresses();

bool is_own_ip(const Ip& ip);

}  // namespace treering
