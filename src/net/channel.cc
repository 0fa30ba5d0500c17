#include "net/channel.h"

#include <sys/socket.h>

#include <algorithm>
#include <asio/generic/stream_protocol.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/write.hpp>
#include <cstring>
#include <optional>
#include <span>

#include "net/keep_alive.h"

namespace treering {
namespace {

constexpr std::uint32_t kMaxMessageBytes = 8U << 20;
constexpr std::size_t kMaxQueuedBytes = 64U << 20;

}  // namespace

class Channel::State : public std::enable_shared_from_this<State> {
 public:
  State(Reactor& reactor, Descriptor socket, Handlers handlers)
      : socket_(reactor.context(), {AF_INET, IPPROTO_TCP}, socket.release()),
        handlers_(std::move(handlers)) {}

  // Asio only waits for readiness, so received bytes are never held inside a pending operation.
  void await_bytes() {
    socket_.async_wait(asio::socket_base::wait_read,
                       [self = shared_from_this()](std::error_code error) {
                         if (error) return self->end(error.message());
                         self->receive();
                         if (!self->ended_) self->await_bytes();
                       });
  }

  // Reads everything before it delivers any message. A reply to a dead sender would cause a TCP
  // reset, which discards the unread bytes.
  void receive() {
    std::optional<int> stop;
    do stop = read_some();
    while (!stop && incoming_.size() < kMaxMessageBytes);
    deliver();
    if (!stop || *stop == EAGAIN) return;
    end(*stop == ECONNRESET ? "its connection closed" : system_message(*stop));
  }

  void send(const Bytes& message) {
    if (ended_ || overflowed_) return;
    if (message.size() > kMaxMessageBytes || queued_.size() > kMaxQueuedBytes) {
      overflowed_ = true;
      return asio::post(socket_.get_executor(), [self = shared_from_this()] {
        self->end("more was sent than the other side takes");
      });
    }
    const Bytes length = encode(static_cast<std::uint32_t>(message.size()));
    queued_.insert(queued_.end(), length.begin(), length.end());
    queued_.insert(queued_.end(), message.begin(), message.end());
    if (writing_.empty()) write_queued();
  }

  int descriptor() { return socket_.native_handle(); }

  void abandon() {
    ended_ = true;
    if (writing_.empty()) close();
  }

 private:
  // Returns errno if nothing was read.
  std::optional<int> read_some() {
    std::error_code ignored;
    // It asks for at least one byte, in order to detect the end of the stream.
    const std::size_t room = std::max<std::size_t>(socket_.available(ignored), 1);
    const std::size_t before = incoming_.size();
    incoming_.resize(before + room);
    const ssize_t got = ::recv(descriptor(), &incoming_[before], room, MSG_DONTWAIT);
    const int cause = got == 0 ? ECONNRESET : errno;
    incoming_.resize(before + static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
    return got > 0 ? std::nullopt : std::optional(cause);
  }

  void deliver() {
    std::span<const std::byte> rest = incoming_;
    for (std::uint32_t length = 0; !ended_ && rest.size() >= sizeof(length);) {
      std::memcpy(&length, rest.data(), sizeof(length));
      if (length > kMaxMessageBytes) return end("it sent an oversized message");
      if (rest.size() - sizeof(length) < length) break;
      const auto body = rest.subspan(sizeof(length), length);
      rest = rest.subspan(sizeof(length) + length);
      try {
        handlers_.on_message({body.begin(), body.end()});
      } catch (const Error& error) {
        return end(error.what());
      }
    }
    incoming_.erase(incoming_.begin(), incoming_.end() - std::ssize(rest));
  }

  void write_queued() {
    writing_ = std::exchange(queued_, {});
    if (writing_.empty()) {
      if (ended_) close();
      return;
    }
    asio::async_write(socket_, asio::buffer(writing_),
                      [self = shared_from_this()](std::error_code error, std::size_t /*size*/) {
                        // The reading side reports the failure, after it has delivered the peer's
                        // last messages.
                        if (error) self->queued_.clear();
                        self->write_queued();
                      });
  }

  void end(const std::string& why) {
    close();
    if (!std::exchange(ended_, true)) handlers_.on_end(why);
  }

  void close() {
    std::error_code ignored;
    socket_.close(ignored);
  }

  asio::generic::stream_protocol::socket socket_;
  Handlers handlers_;
  Bytes incoming_;  // the start of a message
  Bytes queued_;
  Bytes writing_;
  bool ended_ = false;
  bool overflowed_ = false;
};

Channel::Channel(Reactor& reactor, Descriptor socket, Handlers handlers)
    : state_(std::make_shared<State>(reactor, std::move(socket), std::move(handlers))) {
  state_->await_bytes();
}

Channel::~Channel() { state_->abandon(); }

void Channel::send(const Bytes& message) { state_->send(message); }

// A handler may destroy this Channel, so the state is held for the call.
void Channel::catch_up() { state_->shared_from_this()->receive(); }

void Channel::keep_alive(double seconds) { treering::keep_alive(state_->descriptor(), seconds); }

}  // namespace treering
