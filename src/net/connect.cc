#include "net/connect.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <asio/connect.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/read.hpp>
#include <asio/steady_timer.hpp>
#include <asio/write.hpp>
#include <deque>
#include <memory>

#include "base/hash.h"

namespace treering {
namespace {

using asio::ip::tcp;
using Nonce = std::array<unsigned char, 16>;

constexpr std::array<char, 8> kMagic = {'t', 'r', 'e', 'e', 'r', 'n', 'g', 2};
constexpr double kHandshakeSeconds = 30;
// A crowd must not push out workers that are about to answer. It waits in the backlog this long.
constexpr double kSafeSeconds = 0.25;

// The listener sends a Challenge, the dialler a Response, and the listener its own proof, which is
// all zeros for a refusal.
struct Challenge {
  std::array<char, 8> magic = kMagic;
  Nonce nonce{};
};

struct Response {
  Nonce nonce{};
  Caller caller;
  Token::Proof proof{};
};

enum class Side : std::uint8_t { kDialler, kListener };

// What a side signs. Naming the side keeps a proof from being sent back to its maker.
struct Transcript {
  Challenge challenge;
  Nonce nonce;
  Caller caller;
  std::uint64_t side;

  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(this, 1)); }
};
static_assert(std::has_unique_object_representations_v<Transcript>);

void close_on_exec(int fd) { ::fcntl(fd, F_SETFD, FD_CLOEXEC); }

class Handshake : public std::enable_shared_from_this<Handshake> {
 public:
  Handshake(tcp::socket socket, const Token& token)
      : socket_(std::move(socket)), deadline_(socket_.get_executor()), token_(token) {}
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
    socket_.set_option(tcp::no_delay(true), ignored);
    return Descriptor(socket_.release(ignored));
  }

  tcp::socket socket_;
  asio::steady_timer deadline_;
  Token token_;
  Challenge challenge_;
  Response response_;
  Token::Proof verdict_{};
};

class Answering : public Handshake {
 public:
  using Handshake::Handshake;

  void start(const std::function<void(Descriptor, Caller)>& on_caller) {
    close_on_exec(socket_.native_handle());
    limit_to(kHandshakeSeconds);
    fill_random(challenge_.nonce);
    send(challenge_, [=, this] { receive(response_, [=, this] { judge(on_caller); }); });
  }

  bool proved() const { return verdict_ != Token::Proof{}; }
  double age() const { return seconds_between(began_); }

 private:
  void judge(const std::function<void(Descriptor, Caller)>& on_caller) {
    if (!token_.accepts(response_.proof, transcript(Side::kDialler).bytes())) {
      return send(verdict_, [this] { give_up("wrong token"); });
    }
    verdict_ = token_.prove(transcript(Side::kListener).bytes());
    send(verdict_, [=, this] { on_caller(release(), response_.caller); });
  }

  Clock::time_point began_ = Clock::now();
};

class Dialling : public Handshake {
 public:
  Dialling(asio::io_context& context, const Token& token, std::function<void(Dialled)> on_done)
      : Handshake(tcp::socket(context), token), resolver_(context), on_done_(std::move(on_done)) {}

  void start(const Address& address, Caller caller, double timeout) {
    response_.caller = caller;
    limit_to(timeout);
    resolver_.async_resolve(
        address.host, std::to_string(address.port), tcp::resolver::numeric_service,
        [this, self = shared_from_this()](std::error_code error, const auto& endpoints) {
          if (error || !on_done_) return give_up(error.message());
          asio::async_connect(socket_, endpoints, then([this] {
                                close_on_exec(socket_.native_handle());
                                receive(challenge_, [this] { respond(); });
                              }));
        });
  }

  void give_up(const std::string& why) override {
    Handshake::give_up(why);
    report({.error = why, .wrong_token = refused_});
  }

 private:
  void respond() {
    if (challenge_.magic != kMagic) return give_up("it does not speak this treering's protocol");
    fill_random(response_.nonce);
    response_.proof = token_.prove(transcript(Side::kDialler).bytes());
    send(response_, [this] { receive(verdict_, [this] { conclude(); }); });
  }

  void conclude() {
    refused_ = !token_.accepts(verdict_, transcript(Side::kListener).bytes());
    if (refused_) return give_up("it has another token");
    std::error_code ignored;
    std::string local_host = socket_.local_endpoint(ignored).address().to_string();
    report({.socket = release(), .local_host = std::move(local_host)});
  }

  void report(Dialled result) {
    if (on_done_) std::exchange(on_done_, nullptr)(std::move(result));
  }

  tcp::resolver resolver_;
  std::function<void(Dialled)> on_done_;
  bool refused_ = false;
};

struct Listener {
  Reactor& reactor;
  tcp::acceptor acceptor;
  Token token;
  std::function<void(Descriptor, Caller)> on_caller;
  std::deque<std::weak_ptr<Answering>> pending;  // those that may yet be strangers
};

// Strangers must leave descriptors for links and files.
std::size_t most_pending() {
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) != 0) return kMaxPendingHandshakes;
  return std::clamp<std::size_t>(files.rlim_cur / 4, 1, kMaxPendingHandshakes);
}

void accept_next(const std::shared_ptr<Listener>& self) {
  const auto again = [self] { accept_next(self); };
  auto& pending = self->pending;
  std::erase_if(pending, [](const auto& one) { return one.expired() || one.lock()->proved(); });
  if (pending.size() >= most_pending()) {
    // Workers answer at once, so the oldest is the likeliest stranger.
    const std::shared_ptr<Answering> oldest = pending.front().lock();
    if (oldest->age() < kSafeSeconds) return self->reactor.after(0.01, again);
    oldest->give_up("too many handshakes");
    pending.pop_front();
  }
  self->acceptor.async_accept([self, again](std::error_code error, tcp::socket socket) {
    // Most likely we are out of descriptors, which takes a moment to change.
    if (error) return self->reactor.after(0.05, again);
    const auto handshake = std::make_shared<Answering>(std::move(socket), self->token);
    self->pending.push_back(handshake);
    handshake->start(self->on_caller);
    again();
  });
}

}  // namespace

Address listen(Reactor& reactor, const Address& address, const Token& token,
               std::function<void(Descriptor, Caller)> on_caller) {
  try {
    const tcp::endpoint wanted =
        *tcp::resolver(reactor.context())
             .resolve(address.host, std::to_string(address.port), tcp::resolver::numeric_service)
             .begin();
    const auto self = std::make_shared<Listener>(
        Listener{reactor, tcp::acceptor(reactor.context(), wanted), token, std::move(on_caller)});
    close_on_exec(self->acceptor.native_handle());
    accept_next(self);
    const tcp::endpoint bound = self->acceptor.local_endpoint();
    return {bound.address().to_string(), bound.port()};
  } catch (const std::system_error& error) {
    fail("cannot listen on {}: {}\n  next: choose an address of this machine and a free port",
         address.text(), error.code().message());
  }
}

void dial(Reactor& reactor, const Address& address, const Token& token, Caller caller,
          double timeout, std::function<void(Dialled)> on_done) {
  std::make_shared<Dialling>(reactor.context(), token, std::move(on_done))
      ->start(address, caller, timeout);
}

void keep_alive(int socket, double seconds) {
  const auto set = [&](int level, int option, int value) {
    ::setsockopt(socket, level, option, &value, sizeof(value));
  };
  const int limit = static_cast<int>(std::clamp(seconds, 3.0, 86'400.0));
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, limit / 3);
  set(IPPROTO_TCP, TCP_KEEPINTVL, std::max(1, limit / 6));
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, limit * 1000);
}

}  // namespace treering
