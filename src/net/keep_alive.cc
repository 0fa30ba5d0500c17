#include "net/keep_alive.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>

namespace treering {
namespace {

void set_option(int socket, int level, int option, int value) {
  ::setsockopt(socket, level, option, &value, sizeof(value));
}

int whole_seconds(double seconds) { return static_cast<int>(std::clamp(seconds, 3.0, 86'400.0)); }

}  // namespace

void keep_alive_while_idle(int socket, double seconds) {
  const int limit = whole_seconds(seconds);
  const int first = limit / 3;
  const int between = std::max(1, limit / 6);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, first);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, between);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, (limit - first + between - 1) / between);
}

void keep_alive(int socket, double seconds) {
  keep_alive_while_idle(socket, seconds);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, whole_seconds(seconds) * 1000);
}

bool is_unanswered(int socket, double seconds) {
  tcp_info info{};
  socklen_t size = sizeof(info);
  if (::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return false;
  // Zero-window probes back off exponentially, so a single unanswered one may still be in flight.
  return (info.tcpi_retransmits > 0 || info.tcpi_probes > 1) &&
         info.tcpi_last_ack_recv > 1000.0 * whole_seconds(seconds);
}

}  // namespace treering
