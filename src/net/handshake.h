#pragma once

// The handshake in which both ends of a new connection prove the token. For src/net only.

#include <fcntl.h>

#include <array>
#include <asio/ip/tcp.hpp>
#include <asio/read.hpp>
#include <asio/steady_timer.hpp>
#include <asio/write.hpp>
#include <memory>

#include "net/connect.h"

namespace treering::handshake {

using Nonce = std::array<unsigned char, 16>;

// The listener sends a Challenge, the dialler a Response, and the listener its own proof, which is
// all zeros for a refusal.
struct Challenge {
  std::array<char, 8> magic = {'t', 'r', 'e', 'e', 'r', 'n', 'g', 3};
  Nonce nonce{};
  std::uint64_t listener = 0;    // see `listen`
  std::uint64_t everywhere = 0;  // 1 if it listens on all interfaces
};

struct Response {
  Nonce nonce{};
  Caller caller;
  Token::Proof proof{};
};

enum class Side : std::uint8_t { kDialler, kListener };

// The bytes that a side signs. They name the side, which prevents a reflection attack.
struct Transcript {
  Challenge challenge;
  Nonce nonce;
  Caller caller;
  std::uint64_t side;

  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(this, 1)); }
};
static_assert(std::has_unique_object_representations_v<Transcript>);

inline void close_on_exec(int fd) { ::fcntl(fd, F_SETFD, FD_CLOEXEC); }

class Handshake : public std::enable_shared_from_this<Handshake> {
 public:
  Handshake(asio::ip::tcp::socket socket, const Token& token)
      : socket_(std::move(socket)), deadline_(socket_.get_executor()), token_(token) {}
  Handshake(asio::io_context& context, const Token& token)
      : socket_(context), deadline_(context), token_(token) {}
  virtual ~Handshake() = default;

  virtual void give_up(const std::string& /*why*/) {
    std::error_code ignored;
    socket_.close(ignored);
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

  Transcript transcript(Side side) const {
    return {challenge_, response_.nonce, response_.caller, static_cast<std::uint64_t>(side)};
  }

  Descriptor release() {
    deadline_.cancel();
    std::error_code ignored;
    socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
    return Descriptor(socket_.release(ignored));
  }

  asio::ip::tcp::socket socket_;
  asio::steady_timer deadline_;
  Token token_;
  Challenge challenge_;
  Response response_;
  Token::Proof verdict_{};
};

}  // namespace treering::handshake
