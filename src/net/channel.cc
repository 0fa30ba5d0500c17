#include "net/channel.h"

#include <asio/generic/stream_protocol.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/read.hpp>
#include <asio/write.hpp>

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

  void read_next() {
    asio::async_read(socket_, asio::buffer(&length_, sizeof(length_)), then(&State::read_body));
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
  std::function<void(std::error_code, std::size_t)> then(void (State::*next)()) {
    return [self = shared_from_this(), next](std::error_code error, std::size_t /*size*/) {
      if (!error) return (*self.*next)();
      const bool closed = error == asio::error::eof || error == asio::error::connection_reset;
      self->end(closed ? "its connection closed" : error.message());
    };
  }

  void read_body() {
    if (length_ > kMaxMessageBytes) return end("it sent an oversized message");
    incoming_.resize(length_);
    asio::async_read(socket_, asio::buffer(incoming_), then(&State::deliver));
  }

  void deliver() {
    if (ended_) return;
    try {
      handlers_.on_message(incoming_);
    } catch (const Error& error) {
      return end(error.what());
    }
    read_next();
  }

  void write_queued() {
    writing_ = std::exchange(queued_, {});
    if (writing_.empty()) {
      if (ended_) close();
      return;
    }
    asio::async_write(socket_, asio::buffer(writing_),
                      [self = shared_from_this()](std::error_code error, std::size_t /*size*/) {
                        // Reading reports the failure, after the other side's last words.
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
  std::uint32_t length_ = 0;
  Bytes incoming_;
  Bytes queued_;
  Bytes writing_;
  bool ended_ = false;
  bool overflowed_ = false;
};

Channel::Channel(Reactor& reactor, Descriptor socket, Handlers handlers)
    : state_(std::make_shared<State>(reactor, std::move(socket), std::move(handlers))) {
  state_->read_next();
}

Channel::~Channel() { state_->abandon(); }

void Channel::send(const Bytes& message) { state_->send(message); }

void Channel::keep_alive(double seconds) { treering::keep_alive(state_->descriptor(), seconds); }

}  // namespace treering
