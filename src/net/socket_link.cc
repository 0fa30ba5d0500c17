#include "net/socket_link.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>

namespace treering {
namespace {

std::size_t moved(long result) {
  if (result > 0) return static_cast<std::size_t>(result);
  if (result < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  if (result == 0 || errno == ECONNRESET || errno == EPIPE)
    throw LinkBroken("its connection closed");
  throw LinkBroken(system_message());
}

}  // namespace

std::size_t SocketLink::send(std::span<const std::byte> bytes) {
  if (bytes.empty()) return 0;
  return moved(::send(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL));
}

std::size_t SocketLink::receive(std::span<std::byte> bytes) {
  if (bytes.empty()) return 0;
  return moved(::recv(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT));
}

void SocketLink::limit_silence(double seconds, Reader reader) {
  const auto set_option = [this](int level, int option, int value) {
    ::setsockopt(socket_.get(), level, option, &value, sizeof(value));
  };
  silence_seconds_ = static_cast<int>(std::clamp(seconds, 3.0, 86'400.0));
  const int first = silence_seconds_ / 3;
  const int between = std::max(1, silence_seconds_ / 6);
  set_option(SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(IPPROTO_TCP, TCP_KEEPIDLE, first);
  set_option(IPPROTO_TCP, TCP_KEEPINTVL, between);
  set_option(IPPROTO_TCP, TCP_KEEPCNT, (silence_seconds_ - first + between - 1) / between);
  if (reader == Reader::kPrompt) set_option(IPPROTO_TCP, TCP_USER_TIMEOUT, silence_seconds_ * 1000);
}

void SocketLink::check_silence() const {
  tcp_info info{};
  socklen_t size = sizeof(info);
  if (silence_seconds_ == 0 ||
      ::getsockopt(socket_.get(), IPPROTO_TCP, TCP_INFO, &info, &size) != 0)
    return;
  // Zero-window probes back off exponentially, so a single unanswered one may still be in flight.
  if ((info.tcpi_retransmits > 0 || info.tcpi_probes > 1) &&
      info.tcpi_last_ack_recv > 1000.0 * silence_seconds_)
    throw LinkBroken(system_message(ETIMEDOUT));
}

// On loopback, a packet arrives on its sender's processor.
int SocketLink::peer_cpu() const {
  int cpu = -1;
  socklen_t size = sizeof(cpu);
  ::getsockopt(socket_.get(), SOL_SOCKET, SO_INCOMING_CPU, &cpu, &size);
  return cpu;
}

}  // namespace treering
