#include "net/link_address.h"

#include <algorithm>

#include "base/hash.h"
#include "net/addresses.h"
#include "net/bind.h"
#include "net/interfaces.h"

namespace treering {
namespace {

// Returns `host` and its interface's address in the other IP family, for peers that have only that.
std::string in_both_families(const std::string& host) {
  const std::vector<InterfaceAddress> all = interface_addresses();
  const auto own = std::ranges::find(all, parse_ip(host).value_or(Ip()), &InterfaceAddress::ip);
  if (own == all.end()) return host;
  const auto other = std::ranges::find_if(all, [&](const InterfaceAddress& one) {
    return one.interface == own->interface && one.ip.is_v4() != own->ip.is_v4() &&
           !needs_zone(one.ip) && !one.ip.is_loopback();
  });
  return other == all.end() ? host : join_hosts({host, other->ip.to_string()});
}

bool is_local_job(const Dialled& tracker) {
  return is_loopback(tracker.local_host) && !tracker.listens_everywhere;
}

}  // namespace

LinkAddress::LinkAddress(std::uint16_t port) : id_(random_id() | 1), port_(port) {
  const bool has_range = static_cast<bool>(allowed_ports());
  if (const auto text = environment_variable("TREERING_ADVERTISE")) {
    advertised_ = parse_address(*text, "TREERING_ADVERTISE");
    if (port_ == 0 && !has_range) port_ = advertised_->port;
  }
}

std::string LinkAddress::host_to_bind(const Dialled& tracker) const {
  if (advertised_) return is_loopback(advertised_->host) ? advertised_->host : "";
  if (is_local_job(tracker)) return tracker.local_host;
  // On the tracker's own host, the route to it does not show how other hosts can reach us.
  const bool same_host = is_own_address(tracker.remote_host);
  if (environment_variable("TREERING_INTERFACE") || (same_host && tracker.listens_everywhere))
    return "";
  return in_both_families(tracker.local_host);
}

void LinkAddress::listen(Reactor& reactor, const Dialled& tracker, const Token& token,
                         OnCaller on_caller) {
  // In that case all workers are on this machine, so TREERING_ADVERTISE was meant for another job.
  if (is_local_job(tracker) && environment_variable("TREERING_LAUNCHED")) advertised_.reset();
  const Address bound =
      treering::listen(reactor, {host_to_bind(tracker), port_}, token, std::move(on_caller), id_);
  if (advertised_) {
    announced_ = {advertised_->host, advertised_->port != 0 ? advertised_->port : bound.port};
    return;
  }
  std::vector<std::string> hosts = split_hosts(host_to_announce(bound));
  if (is_everywhere(bound.host)) {
    beside_tracker_ = is_loopback(tracker.local_host);
    // The user has chosen that network for the tracker.
    std::ranges::stable_partition(hosts, [&](auto& host) { return host == tracker.local_host; });
  }
  announced_ = {join_hosts(hosts), bound.port};
}

Address LinkAddress::way_to(const Address& peer) const {
  // A peer on this host is reached by loopback, since a firewall may block the host's own
  // addresses.
  return beside_tracker_ && peer.host == announced_.host ? Address{"127.0.0.1", peer.port} : peer;
}

}  // namespace treering
