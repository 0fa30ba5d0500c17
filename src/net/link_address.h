#pragma once

#include "net/connect.h"

namespace treering {

// The address on which a worker accepts links, and the one that it announces to its peers. Both
// follow from its route to the tracker, unless TREERING_INTERFACE or TREERING_ADVERTISE is set.
class LinkAddress {
 public:
  // `port` is 0 for any. Refuses settings that are wrong.
  explicit LinkAddress(std::uint16_t port);

  void listen(Reactor& reactor, const Dialled& tracker, const Token& token, OnCaller on_caller);

  std::uint64_t id() const { return id_; }
  const Address& announced() const { return announced_; }

  // Returns the address to connect to, given the one that a peer has announced.
  Address way_to(const Address& peer) const;

 private:
  std::string host_to_bind(const Dialled& tracker) const;

  std::uint64_t id_;
  std::uint16_t port_;
  std::optional<Address> advertised_;
  Address announced_;
  bool beside_tracker_ = false;  // it reached the tracker over loopback, and listens everywhere
};

}  // namespace treering
