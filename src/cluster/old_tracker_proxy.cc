#include "cluster/old_tracker_proxy.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <mutex>

#include "base/interrupt.h"
#include "base/serial.h"

namespace treering {
namespace {

constexpr std::size_t kLongestText = 32U << 10;  // a request must fit one packet
constexpr std::size_t kLongestPacket = 2 * kLongestText;

enum class Command : std::uint8_t { kTakeRank, kPublish, kLookUp, kPrint, kShutDown };

struct Request {
  Command command = Command::kTakeRank;
  std::string text;  // the task's id, or what to print
  std::uint16_t port = 0;

  auto fields() { return std::tie(command, text, port); }
};

struct Reply {
  std::optional<Failure> failure;
  std::uint32_t rank = 0;
  std::uint32_t workers = 0;
  std::optional<Address> address;

  auto fields() { return std::tie(failure, rank, workers, address); }
};

void send_packet(int socket, const Bytes& bytes) {
  TEMP_FAILURE_RETRY(::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL));
}

// Returns no bytes if the other side has gone.
Bytes receive_packet(int socket) {
  Bytes bytes(kLongestPacket);
  const auto size = TEMP_FAILURE_RETRY(::recv(socket, bytes.data(), bytes.size(), 0));
  bytes.resize(size > 0 ? static_cast<std::size_t>(size) : 0);
  return bytes;
}

// Leaves behind all that the process had from its worker, apart from two sockets.
void detach(int one, int other) {
  ::setsid();
  ::prctl(PR_SET_NAME, "rabit-client");
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  for (const int number : {SIGINT, SIGTERM, SIGHUP})
    static_cast<void>(std::signal(number, SIG_DFL));
  int first = 0;
  for (const int kept : {std::min(one, other), std::max(one, other)}) {
    for (; first < kept; ++first) ::close(first);
    ++first;
  }
  ::closefrom(first);
}

[[noreturn]] void serve(int worker, const Address& address, Descriptor& connection,
                        const JobTimeouts& timeouts) noexcept {
  detach(worker, connection.get());
  const InterruptScope no_interrupts(
      [] {});  // in place of the worker's check, which may call Python
  OldTracker old(address, timeouts.silence);
  for (Bytes bytes; !(bytes = receive_packet(worker)).empty();) {
    Reply reply;
    try {
      const auto [command, text, port] = decode<Request>(bytes);
      switch (command) {
        case Command::kTakeRank:
          reply.rank = old.take_rank(std::exchange(connection, {}), text, timeouts.rejoin);
          reply.workers = old.workers();
          break;
        case Command::kPublish: old.publish(port); break;
        case Command::kLookUp: reply.address = old.look_up(); break;
        case Command::kPrint: old.print(text); break;
        case Command::kShutDown: old.shut_down(); break;
      }
    } catch (const std::exception& error) {
      reply.failure = describe(error);
    }
    send_packet(worker, encode(reply));
  }
  std::_Exit(0);
}

}  // namespace

class OldTrackerProxy::Helper {
 public:
  Helper(const Address& address, Descriptor connection, const JobTimeouts& timeouts) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
      fail("cannot create a socket: {}", system_message());
    socket_ = Descriptor(ends[0]);
    const Descriptor far_end(ends[1]);
    // It is a grandchild, so that a program which waits for all its children does not wait for it.
    const pid_t child = ::fork();
    if (child < 0) fail("cannot start a process to talk to Rabit's tracker: {}", system_message());
    if (child == 0 && ::fork() == 0) serve(far_end.get(), address, connection, timeouts);
    if (child == 0) std::_Exit(0);
    TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
  }

  // The helper limits its own waits.
  Reply ask(const Request& request) {
    const std::scoped_lock lock(mutex_);
    send_packet(socket_.get(), encode(request));
    ++unanswered_;
    Bytes bytes;
    // A call that was interrupted has left its reply behind.
    for (; unanswered_ > 0; --unanswered_) {
      pollfd watched{socket_.get(), POLLIN, 0};
      while (::poll(&watched, 1, static_cast<int>(kInterruptSeconds * 1000)) <= 0)
        check_interrupt();
      bytes = receive_packet(socket_.get());
    }
    if (bytes.empty())
      fail("the process that talks to Rabit's tracker is gone\n  next: start the job again");
    auto reply = decode<Reply>(bytes);
    if (reply.failure) reply.failure->raise();
    return reply;
  }

 private:
  Descriptor socket_;
  std::mutex mutex_;
  std::size_t unanswered_ = 0;
};

OldTrackerProxy::OldTrackerProxy(const Address& address, Descriptor connection,
                                 const std::string& task_id, const JobTimeouts& timeouts)
    : helper_(std::make_shared<Helper>(address, std::move(connection), timeouts)) {
  const Reply reply = helper_->ask({Command::kTakeRank, task_id.substr(0, kLongestText)});
  rank_ = reply.rank;
  workers_ = reply.workers;
}

void OldTrackerProxy::publish(std::uint16_t port) const {
  helper_->ask({.command = Command::kPublish, .port = port});
}

std::optional<Address> OldTrackerProxy::look_up() const {
  return helper_->ask({Command::kLookUp}).address;
}

// Rabit's tracker decodes each text as UTF-8, so a long one is cut between characters.
void OldTrackerProxy::print(const std::string& text) const {
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    end = std::min(begin + kLongestText, text.size());
    while (end < text.size() && end > begin + 1 && (text[end] & 0xC0) == 0x80) --end;
    helper_->ask({Command::kPrint, text.substr(begin, end - begin)});
  }
}

void OldTrackerProxy::shut_down() const {
  try {
    helper_->ask({Command::kShutDown});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the job's own outcome matters more
  }
}

}  // namespace treering
