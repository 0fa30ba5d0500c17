#include "cluster/old_tracker.h"

#include <poll.h>
#include <sys/socket.h>

#include <set>

#include "base/interrupt.h"
#include "net/addresses.h"
#include "net/connect.h"

namespace treering {
namespace {

constexpr std::int32_t kUnknown = -1;
constexpr std::int32_t kLongestHost = 255;
constexpr std::int32_t kMostNeighbours = 5;  // three in its tree and two in its ring
constexpr double kShutdownSeconds = 3;

// One command, in the old protocol: native int32s, and strings after their lengths.
class Conversation {
 public:
  Conversation(Descriptor socket, Address tracker, double timeout)
      : socket_(std::move(socket)), tracker_(std::move(tracker)), timeout_(timeout) {}

  Conversation(const Address& tracker, double timeout) : Conversation({}, tracker, timeout) {
    Dialled dialled = contact(tracker, Token(""), timeout);
    if (!dialled.old_tracker) broken(dialled.error);
    socket_ = std::move(dialled.old_tracker);
  }

  void open(std::uint32_t rank, const std::string& task_id, const std::string& command) {
    send(static_cast<std::int32_t>(rank));
    send(kUnknown);  // the number of workers
    send(task_id);
    send(command);
  }

  void send(std::int32_t value) { send_bytes(std::as_bytes(std::span(&value, 1))); }

  void send(const std::string& text) {
    send(static_cast<std::int32_t>(text.size()));
    send_bytes(std::as_bytes(std::span(text)));
  }

  std::int32_t receive(std::int32_t least, std::int32_t most) {
    std::int32_t value = 0;
    receive_bytes(std::as_writable_bytes(std::span(&value, 1)));
    if (value < least || value > most) broken("it does not keep to Rabit's protocol");
    return value;
  }

  // The answer to `start` and `recover`.
  struct Seat {
    std::uint32_t rank = 0;
    std::uint32_t workers = 0;
    std::set<std::int32_t> neighbours;
  };

  Seat receive_seat() {
    constexpr auto kMost = static_cast<std::int32_t>(kMaxWorkers);
    const std::int32_t rank = receive(0, kMost - 1);
    receive(kUnknown, kMost);  // the parent
    Seat seat{static_cast<std::uint32_t>(rank),
              static_cast<std::uint32_t>(receive(rank + 1, kMost))};
    // The neighbours in the tree come first, and then the two in the ring.
    for (int left = receive(0, kMostNeighbours) + 2; left > 0; --left)
      seat.neighbours.insert(receive(kUnknown, kMost));
    seat.neighbours.erase(kUnknown);
    return seat;
  }

  // Claims a link to every neighbour but one. Returns that one's address, if it waits for us.
  std::optional<Address> claim_links(Seat seat, std::int32_t missing = kUnknown) {
    seat.neighbours.erase(missing);
    send(static_cast<std::int32_t>(seat.neighbours.size()));
    for (const std::int32_t neighbour : seat.neighbours) send(neighbour);
    const bool offered = receive(0, 1) == 1;
    receive(0, 1);  // how many will dial us instead
    if (!offered) return std::nullopt;
    Address address{std::string(static_cast<std::size_t>(receive(1, kLongestHost)), ' ')};
    receive_bytes(std::as_writable_bytes(std::span(address.host)));
    address.port = static_cast<std::uint16_t>(receive(0, UINT16_MAX));
    receive(missing, missing);
    return address;
  }

  // Exactly one of these must follow `claim_links`.
  void take_back_claim() { send(1); }
  void confirm_claim(std::uint16_t own_port = 0) {
    send(0);
    send(own_port);
  }

 private:
  void send_bytes(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      wait_for(POLLOUT);
      bytes = bytes.subspan(
          moved(::send(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL)));
    }
  }

  void receive_bytes(std::span<std::byte> bytes) {
    while (!bytes.empty()) {
      wait_for(POLLIN);
      bytes = bytes.subspan(moved(::recv(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT)));
    }
  }

  void wait_for(short event) const {
    pollfd watched{socket_.get(), event, 0};
    while (::poll(&watched, 1, static_cast<int>(kInterruptSeconds * 1000)) <= 0) {
      check_interrupt();
      if (seconds_between(began_) > timeout_) broken(fmt::format("no answer in {:g} s", timeout_));
    }
  }

  std::size_t moved(ssize_t result) const {
    if (result > 0) return static_cast<std::size_t>(result);
    if (result < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
    broken(result == 0 ? "it closed the connection" : system_message());
  }

  [[noreturn]] void broken(const std::string& why) const {
    fail(
        "lost the Rabit tracker at {}: {}\n  next: look at its log, and check that all its workers "
        "were started. The trackers of XGBoost 2.1 and later do not serve; `treering tracker` does",
        tracker_.text(), why);
  }

  Descriptor socket_;
  Address tracker_;
  double timeout_;
  Clock::time_point began_ = Clock::now();
};

// With `end_wait`, the tracker stops giving out rank 0's address afterwards.
std::optional<Address> ask_for_rank_0(Conversation call, bool end_wait) {
  call.open(1, "NULL", "recover");
  const auto seat = call.receive_seat();
  std::optional<Address> found = call.claim_links(seat, 0);
  if (!found || !end_wait) {
    call.take_back_claim();
    call.claim_links(seat);
  }
  call.confirm_claim();
  return found;
}

}  // namespace

std::uint32_t OldTracker::take_rank(Descriptor connection, const std::string& task_id,
                                    double patience) {
  Conversation call(std::move(connection), address_, patience);
  call.open(kAnyTask, task_id.empty() ? "NULL" : task_id, "start");
  const auto seat = call.receive_seat();
  call.claim_links(seat);
  call.confirm_claim();
  workers_ = seat.workers;
  return seat.rank;
}

void OldTracker::publish(std::uint16_t port) const {
  if (workers_ == 1) return;
  Conversation call(address_, timeout_);
  call.open(0, "NULL", "recover");
  call.claim_links(call.receive_seat(), 1);
  call.confirm_claim(port);
}

std::optional<Address> OldTracker::look_up() const {
  if (workers_ == 1) return std::nullopt;
  std::optional<Address> found = ask_for_rank_0({address_, timeout_}, false);
  // The tracker reports the address from which rank 0 connected, which is loopback on its own host.
  if (found && is_loopback(found->host)) found->host = address_.host;
  return found;
}

void OldTracker::print(const std::string& text) const {
  Conversation call(address_, timeout_);
  call.open(0, "NULL", "print");
  call.send(text);
}

void OldTracker::shut_down() const {
  try {
    // The tracker rejects the shutdown of a rank that still waits for a link.
    if (workers_ > 1) ask_for_rank_0({address_, kShutdownSeconds}, true);
    for (std::uint32_t rank = 0; rank < workers_; ++rank)
      Conversation(address_, kShutdownSeconds).open(rank, "NULL", "shutdown");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): another worker was first
  }
}

}  // namespace treering
