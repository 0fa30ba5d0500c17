#pragma once

// The handshake in which both ends of a new connection prove the token, and derive the key of
// their link. It comes before TLS, so no stranger's bytes reach a parser. For src/net only.

#include <fcntl.h>

#include <array>
#include <asio/ip/tcp.hpp>
#include <asio/read.hpp>
#include <asio/steady_timer.hpp>
#include <asio/write.hpp>
#include <memory>

#include "base/hash.h"
#include "net/connect.h"
#include "net/record_link.h"
#include "net/socket_link.h"

namespace treering::handshake {

using Nonce = std::array<unsigned char, 16>;

// The listener sends a Challenge, the dialler a Response, and the listener a Verdict. Each ends
// with a checksum, so that damage is not taken for a wrong token.
struct Challenge {
  std::array<char, 8> magic = {'t', 'r', 'e', 'e', 'r', 'n', 'g', 4};
  Nonce nonce{};
  std::uint64_t listener = 0;    // see `listen`
  std::uint32_t everywhere = 0;  // 1 if it listens on all interfaces
  std::uint32_t allows_plain_text = 0;
  std::uint64_t checksum = 0;
};

struct Response {
  Nonce nonce{};
  Caller caller;
  std::uint64_t allows_plain_text = 0;
  Token::Proof proof{};
  std::uint64_t checksum = 0;
};

struct Verdict {
  Token::Proof proof{};  // all zeros for a refusal
  std::uint64_t checksum = 0;
};

template <class Message>
std::uint64_t checksum_of(const Message& message) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(&message, 1));
  return checksum(bytes.first(bytes.size() - sizeof(message.checksum)));
}

enum class Purpose : std::uint8_t { kProofOfDialler, kProofOfListener, kLinkKey };

// The bytes that the token signs. They name their purpose, which prevents a reflection attack.
struct Transcript {
  Challenge challenge;
  Nonce nonce;
  Caller caller;
  std::uint64_t allows_plain_text;
  std::uint64_t purpose;

  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(this, 1)); }
};
static_assert(std::has_unique_object_representations_v<Transcript>);

inline void close_on_exec(int fd) { ::fcntl(fd, F_SETFD, FD_CLOEXEC); }

class Handshake : public std::enable_shared_from_this<Handshake> {
 public:
  Handshake(Reactor& reactor, const Token& token)
      : reactor_(reactor),
        socket_(reactor.context()),
        deadline_(reactor.context()),
        token_(token) {}
  virtual ~Handshake() = default;

  virtual void give_up(const std::string& /*why*/) {
    std::error_code ignored;
    socket_.close(ignored);
    watch_.reset();
    link_.reset();
    deadline_.cancel();
  }

 protected:
  // A completion handler that goes on with `next` if all went well.
  template <class Next>
  auto then(const Next& next) {
    return [self = shared_from_this(), next](std::error_code error, const auto& /*result*/) {
      if (error || !self->socket_.is_open()) return self->give_up(error.message());
      next();
    };
  }

  template <class T, class Next>
  void send(const T& value, const Next& next) {
    asio::async_write(socket_, asio::buffer(&value, sizeof(T)), then(next));
  }

  template <class T, class Next>
  void receive(T& value, const Next& next) {
    asio::async_read(socket_, asio::buffer(&value, sizeof(T)), then(next));
  }

  void limit_to(double seconds) {
    deadline_.expires_after(to_duration(seconds));
    deadline_.async_wait([self = shared_from_this(), seconds](std::error_code cancelled) {
      if (!cancelled) self->give_up(fmt::format("no answer in {:.3g} s", seconds));
    });
  }

  template <class Message>
  bool is_intact(const Message& message) {
    if (message.checksum == checksum_of(message)) return true;
    give_up(kDamagedOnTheWay);
    return false;
  }

  Transcript transcript(Purpose purpose) const {
    return {challenge_, response_.nonce, response_.caller, response_.allows_plain_text,
            static_cast<std::uint64_t>(purpose)};
  }

  Descriptor release() {
    std::error_code ignored;
    socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
    return Descriptor(socket_.release(ignored));
  }

  // Once the token is proved, this turns the socket into a link, and passes that to `on_link`.
  void establish(Side side) {
    const LinkKey key = token_.prove(transcript(Purpose::kLinkKey).bytes());
    const bool is_plain = challenge_.allows_plain_text != 0 && response_.allows_plain_text != 0;
    link_ =
        (is_plain ? checked_link : tls_link)(std::make_unique<SocketLink>(release()), key, side);
    watch_ = reactor_.watch(link_->descriptor());
    go_on_establishing();
  }

  Reactor& reactor_;
  asio::ip::tcp::socket socket_;
  asio::steady_timer deadline_;
  Token token_;
  Challenge challenge_;
  Response response_;
  Verdict verdict_;

 private:
  virtual void on_link(std::unique_ptr<Link> link) = 0;

  void go_on_establishing() {
    try {
      if (!link_->establish())
        return watch_->when_readable([self = shared_from_this()] { self->go_on_establishing(); });
    } catch (const LinkBroken& broken) {
      return give_up(broken.what());
    }
    deadline_.cancel();
    watch_.reset();
    on_link(std::move(link_));
  }

  std::unique_ptr<RecordLink> link_;
  std::unique_ptr<EventLoop::Watch> watch_;
};

}  // namespace treering::handshake
