#include "cluster/spare_ports.h"

#include "base/interrupt.h"

namespace treering {
namespace {

constexpr unsigned kSparePorts = 3;
// The next ports would be a poor choice, since users give them to their other jobs.
constexpr unsigned kStride = 1009;
constexpr double kRetrySeconds = 1;
constexpr double kAnswerSeconds = 3;

}  // namespace

std::vector<std::uint16_t> spare_ports(std::uint16_t agreed) {
  const bool has_room_above = agreed + kSparePorts * kStride <= UINT16_MAX;
  std::vector<std::uint16_t> ports;
  for (unsigned step = kStride; step <= kSparePorts * kStride; step += kStride)
    ports.push_back(static_cast<std::uint16_t>(has_room_above ? agreed + step : agreed - step));
  return ports;
}

Token spare_token(const Token& token, std::uint16_t agreed) {
  return token.for_job(fmt::format("instead of port {}", agreed));
}

Dialled contact_with_spares(Address& address, Token& token, double timeout, bool at_once) {
  const Address agreed = address;
  const Token spare = spare_token(token, agreed.port);
  Dialled outcome;
  bool agreed_is_done = false;
  bool found = false;
  unsigned pending = 1;
  Reactor reactor;
  const auto on_done = [&](std::uint16_t port, Dialled dialled) {
    if (found) return;
    found = dialled.error.empty();
    agreed_is_done |= port == agreed.port;
    if (found || port == agreed.port) outcome = std::move(dialled);
    if (found && port != agreed.port) {
      address.port = port;
      token = spare;
    }
    if (found || --pending == 0) reactor.stop();
  };
  const auto try_spares = [&] {
    if (agreed_is_done) return;
    for (const std::uint16_t port : spare_ports(agreed.port)) {
      ++pending;
      dial(reactor, {agreed.host, port}, spare, {}, kAnswerSeconds, std::bind_front(on_done, port));
    }
  };
  reactor.every(kInterruptSeconds, check_interrupt);
  dial(reactor, agreed, token, {}, timeout, std::bind_front(on_done, agreed.port), kAnyTracker);
  if (at_once) try_spares();
  reactor.every(kRetrySeconds, try_spares);
  reactor.run();
  return outcome;
}

}  // namespace treering
