#include "net/addresses.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "net/interfaces.h"
#include "net/lookup.h"

namespace treering {
namespace {

// A Kubernetes node may have thousands of addresses, and peers would try each of them.
constexpr std::size_t kMostAnnounced = 16;
constexpr double kLookupSeconds = 30;

template <class Test>
bool all_entries(const std::string& hosts, const Test& test) {
  const std::vector<std::string> entries = split_hosts(hosts);
  return !entries.empty() && std::ranges::all_of(entries, test);
}

}  // namespace

std::string Address::text() const {
  std::string all;
  for (const std::string& entry : split_hosts(host)) {
    const bool ipv6 = entry.find(':') != std::string::npos;
    all += fmt::format("{}{}:{}", all.empty() ? "" : " or ",
                       printable(ipv6 ? "[" + entry + "]" : entry), port);
  }
  return all.empty() ? fmt::format("port {}", port) : all;
}

std::vector<std::string> own_addresses() {
  std::vector<InterfaceAddress> found = named_addresses();
  if (found.empty()) {
    found = interface_addresses();
    std::erase_if(found,
                  [](const auto& one) { return one.ip.is_loopback() || needs_zone(one.ip); });
  }
  std::vector<std::string> texts;
  for (const InterfaceAddress& one : found) {
    if (texts.size() < kMostAnnounced) texts.push_back(one.ip.to_string());
  }
  return texts;
}

bool is_loopback(const std::string& host) {
  return all_entries(host, [](const std::string& entry) {
    if (const auto ip = parse_ip(entry)) return ip->is_loopback();
    const std::string name = lower_case(entry);
    const std::string first = name.substr(0, name.find('.'));
    return first == "localhost" || first == "localhost4" || first == "localhost6" ||
           first == "ip6-localhost" || first == "ip6-loopback" || name.ends_with(".localhost");
  });
}

bool is_own_address(const std::string& host) {
  return all_entries(host, [](const std::string& entry) {
    return std::ranges::any_of(Lookup(entry).wait(kLookupSeconds).ips, is_own_ip);
  });
}

bool is_everywhere(const std::string& host) { return host == "::" || host == "0.0.0.0"; }

std::string host_to_announce(const Address& bound) {
  if (!is_everywhere(bound.host)) return bound.host;
  std::vector<std::string> hosts = own_addresses();
  if (bound.host != "::") {
    std::erase_if(hosts, [](const std::string& one) { return one.find(':') != std::string::npos; });
  }
  return hosts.empty() ? "127.0.0.1" : join_hosts(hosts);
}

std::vector<std::string> named_interfaces() {
  std::vector<std::string> names;
  for (const InterfaceAddress& one : named_addresses()) {
    if (std::ranges::count(names, one.interface) == 0) names.push_back(one.interface);
  }
  return names;
}

std::string describe_interfaces() {
  std::vector<InterfaceAddress> found = named_addresses();
  const bool named = !found.empty();
  if (!named) found = interface_addresses();
  std::erase_if(found, [](const InterfaceAddress& one) { return needs_zone(one.ip); });
  std::string text;
  for (const auto& [name, ip] : std::span(found).first(std::min(found.size(), kMostAnnounced)))
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", name, ip.to_string());
  return (text.empty() ? "none" : text) + (named ? " (by TREERING_INTERFACE)" : "");
}

std::size_t colon_after_host(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  const bool ends_host = colon != std::string::npos && colon > 0 &&
                         (text[colon - 1] == ']' || text.find(':') == colon);
  return ends_host ? colon : std::string::npos;
}

Address parse_address(const std::string& text, const std::string& what) {
  Address address{text};
  const std::size_t colon = colon_after_host(text);
  const bool has_port = colon != std::string::npos;
  if (has_port) {
    address = {text.substr(0, colon), parse_as<std::uint16_t>(text.substr(colon + 1)).value_or(0)};
  }
  if ((has_port && address.port == 0) || !all_entries(address.host, is_host)) {
    refuse("{} is {}, but must look like node-a, 192.0.2.7:9091 or [2001:db8::7]:9091", what,
           quote(text));
  }
  address.host = join_hosts(split_hosts(address.host));
  return address;
}

void check_host(const std::string& host, const std::string& what) {
  if (all_entries(host, is_host)) return;
  refuse("{} is {}, but must be a host's name or address, without a port", what, quote(host));
}

std::vector<std::string> split_hosts(const std::string& hosts) {
  std::vector<std::string> entries;
  for (const std::string& written : split(hosts, ',')) {
    std::string_view entry = trim(written);
    if (entry.starts_with('[') && entry.ends_with(']')) entry = entry.substr(1, entry.size() - 2);
    if (!entry.empty()) entries.emplace_back(entry);
  }
  return entries;
}

std::string join_hosts(const std::vector<std::string>& hosts) {
  return fmt::to_string(fmt::join(hosts, ","));
}

}  // namespace treering
