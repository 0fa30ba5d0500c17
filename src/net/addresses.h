#pragma once

// Hosts as users write them. A host is a name or an address, with or without brackets if it is
// IPv6, or a comma-separated list of those. Nothing here sends a packet, except to look up a name.

#include <string>
#include <vector>

#include "net/messages.h"

namespace treering {

// This machine's addresses that others might reach, best first, without loopback. If
// TREERING_INTERFACE is set, just the ones that it names. There may be none.
std::vector<std::string> own_addresses();

// As written: a loopback address or localhost. Of a list, every entry must be.
bool is_loopback(const std::string& host);

// Whether `host` resolves to an address of this machine. Of a list, every entry must.
bool is_own_address(const std::string& host);

// Whether an address from `listen` stands for all interfaces.
bool is_everywhere(const std::string& host);

// The host that others should dial, for an address from `listen`. It may be a list.
std::string host_to_announce(const Address& bound);

// The interfaces that TREERING_INTERFACE selects, by name. None if it is not set.
std::vector<std::string> named_interfaces();

// For the user: those that a job may use, best first, with their addresses.
std::string describe_interfaces();

// Where the host ends in HOST:MORE, or npos. An IPv6 address needs brackets to have an end.
std::size_t colon_after_host(const std::string& text);

// HOST, HOST:PORT or [IPV6]:PORT; a missing port is 0. An error calls the text `what`.
Address parse_address(const std::string& text, const std::string& what);

// Refuses what can be neither a name nor an address, such as a URL or a host with a port.
void check_host(const std::string& host, const std::string& what);

// The entries of a list, without brackets, and the reverse.
std::vector<std::string> split_hosts(const std::string& hosts);
std::string join_hosts(const std::vector<std::string>& hosts);

}  // namespace treering
