#pragma once

// Parses and classifies hosts as users write them. A host is a name, an address (IPv6 with or
// without brackets), or a comma-separated list of those. Only name lookups send packets.

#include <string>
#include <vector>

#include "net/messages.h"

namespace treering {

// Returns this machine's addresses other than loopback, the most reachable first. If
// TREERING_INTERFACE is set, only those that it names are returned. The list may be empty.
std::vector<std::string> own_addresses();

// True if every entry of `host` is localhost or a loopback address. Names are not resolved.
bool is_loopback(const std::string& host);

// True if every entry of `host` resolves to an address of this machine.
bool is_own_address(const std::string& host);

// True if an address that `listen` returned stands for all interfaces.
bool is_everywhere(const std::string& host);

// Returns the host, or list of hosts, at which others can reach an address that `listen` returned.
std::string host_to_announce(const Address& bound);

// Returns the names of the interfaces that TREERING_INTERFACE selects, or none if it is not set.
std::vector<std::string> named_interfaces();

// Lists for the user the interfaces that a job may use, best first, with their addresses.
std::string describe_interfaces();

// Returns the position of the colon in HOST:MORE, or npos. An IPv6 host must be in brackets.
std::size_t colon_after_host(const std::string& text);

// Parses HOST, HOST:PORT or [IPV6]:PORT. A missing port is 0. `what` names the text in errors.
Address parse_address(const std::string& text, const std::string& what);

// Refuses what can be neither a name nor an address, such as a URL or a host with a port.
void check_host(const std::string& host, const std::string& what);

// These split a list of hosts into entries without brackets, and join them again.
std::vector<std::string> split_hosts(const std::string& hosts);
std::string join_hosts(const std::vector<std::string>& hosts);

}  // namespace treering
