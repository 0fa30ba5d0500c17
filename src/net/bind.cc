#include "net/bind.h"

#include <algorithm>
#include <asio/ip/v6_only.hpp>

#include "base/interrupt.h"
#include "base/text.h"
#include "base/variables.h"
#include "net/addresses.h"
#include "net/lookup.h"

namespace treering {
namespace {

using asio::ip::tcp;

constexpr int kFreePortTries = 16;
constexpr double kLookupPause = 0.5;

// A pod's own name may resolve only after the pod has started.
std::vector<Ip> await_name(const std::string& host, const Address& whole) {
  const double limit = Variables().seconds("TREERING_TIMEOUT").value_or(JobTimeouts{}.silence);
  const Clock::time_point start = Clock::now();
  while (true) {
    const Lookup::Result found =
        Lookup(host).wait(std::max(limit - seconds_between(start), kLookupPause));
    if (!found.ips.empty()) return found.ips;
    if (seconds_between(start) >= limit) {
      fail(
          "cannot listen on {} after {:g} s: {}\n  next: give an address of this machine, or :: "
          "for all; if the name is only late, raise TREERING_TIMEOUT",
          whole.text(), limit, found.error);
    }
    pause_for(kLookupPause);
  }
}

// Returns an empty list for all interfaces.
std::vector<Ip> wanted_ips(const Address& address) {
  std::vector<Ip> ips;
  if (!address.host.empty()) check_host(address.host, "the host to listen on");
  for (const std::string& host : split_hosts(address.host)) {
    for (const Ip& ip : await_name(host, address)) {
      if (std::ranges::count(ips, ip) == 0) ips.push_back(ip);
    }
  }
  // Debian resolves a host's own name to 127.0.1.1, but a user who gives that name means the host.
  const bool only_loopback = std::ranges::all_of(ips, &Ip::is_loopback);
  if (!only_loopback || is_loopback(address.host)) return ips;
  ips.clear();
  for (const InterfaceAddress& named : named_addresses()) ips.push_back(named.ip);
  return ips;
}

// The machine lacks the address or its whole family, so no other port would do better.
bool is_absent(std::error_code error) {
  return error.value() == EADDRNOTAVAIL || error.value() == EAFNOSUPPORT;
}

struct Bound {
  std::vector<tcp::acceptor> acceptors;  // none on failure
  std::error_code error;
};

// Binds to those of the addresses that the machine has.
Bound bind_each(asio::io_context& context, const std::vector<Ip>& ips, std::uint16_t port) {
  Bound bound;
  for (const Ip& ip : ips) {
    try {
      tcp::acceptor acceptor(context, ip.is_v4() ? tcp::v4() : tcp::v6());
      acceptor.set_option(tcp::acceptor::reuse_address(true));
      if (ip.is_v6()) acceptor.set_option(asio::ip::v6_only(false));
      acceptor.bind({ip, port});
      acceptor.listen();  // if two processes have bound one port at once, the second fails here
      port = acceptor.local_endpoint().port();
      bound.acceptors.push_back(std::move(acceptor));
      if (ip.is_unspecified()) break;
    } catch (const std::system_error& error) {
      if (!is_absent(error.code())) return {.error = error.code()};
      bound.error = error.code();
    }
  }
  return bound;
}

std::string next_step(std::error_code error, bool in_range) {
  if (is_absent(error)) {
    const std::vector<std::string> own = own_addresses();
    return fmt::format("give :: for all interfaces, or an address of {}: {}", host_name(),
                       own.empty() ? "127.0.0.1" : quote_list(own));
  }
  if (in_range)
    return "give TREERING_PORTS a usable port for each worker of a host and the tracker";
  return "choose another port, or 0 for any: --port or DMLC_TRACKER_PORT for the tracker, "
         "DMLC_WORKER_PORT for a worker";
}

}  // namespace

PortRange allowed_ports() {
  const auto text = environment_variable("TREERING_PORTS");
  if (!text) return {};
  const std::size_t dash = text->find('-');
  const auto port = [](const std::string& part) {
    return parse_as<std::uint16_t>(trim(part)).value_or(0);
  };
  const PortRange range{port(text->substr(0, dash)),
                        port(dash == std::string::npos ? *text : text->substr(dash + 1))};
  if (range.low > 0 && range.low <= range.high) return range;
  refuse("TREERING_PORTS is {}, but must be LOW-HIGH within 1-65535, such as 9100-9199",
         quote(*text));
}

std::vector<tcp::acceptor> bind_to(asio::io_context& context, const Address& address) {
  const PortRange range = address.port == 0 ? allowed_ports() : PortRange{};
  std::vector<Ip> ips = wanted_ips(address);
  std::vector<std::string> hosts;
  std::ranges::transform(ips, std::back_inserter(hosts), [](auto& ip) { return ip.to_string(); });
  // The IPv6 socket accepts IPv4 too. The IPv4 one is for a kernel without IPv6.
  if (ips.empty() || ips[0] == asio::ip::address_v6::any()) {
    ips = {asio::ip::address_v6::any(), asio::ip::address_v4::any()};
  }

  // A port that the kernel finds free on one address may be taken on the next.
  const int any_port_tries = address.port == 0 ? kFreePortTries : 1;
  const int tries = range ? range.high - range.low + 1 : any_port_tries;
  Bound bound;
  for (int i = 0; i < tries && !is_absent(bound.error); ++i) {
    bound =
        bind_each(context, ips, range ? static_cast<std::uint16_t>(range.low + i) : address.port);
    if (!bound.acceptors.empty()) return std::move(bound.acceptors);
  }
  const std::string where =
      range ? fmt::format("{}-{}", Address{join_hosts(hosts), range.low}.text(), range.high)
            : Address{join_hosts(hosts), address.port}.text();
  fail("cannot listen on {}: {}\n  next: {}", where, bound.error.message(),
       next_step(bound.error, static_cast<bool>(range)));
}

}  // namespace treering
