// Accepts connections, and runs the listener's side of the handshake.

#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <deque>

#include "base/hash.h"
#include "net/addresses.h"
#include "net/bind.h"
#include "net/handshake.h"

namespace treering {
namespace {

using asio::ip::tcp;
using handshake::Challenge;
using handshake::checksum_of;
using handshake::close_on_exec;
using handshake::Handshake;
using handshake::Purpose;

constexpr double kHandshakeSeconds = 30;
// A handshake is not evicted before this age, so a flood of connections cannot displace workers.
constexpr double kSafeSeconds = 0.25;

class Answering : public Handshake {
 public:
  Answering(Reactor& reactor, tcp::socket accepted, const Token& token)
      : Handshake(reactor, token) {
    socket_ = std::move(accepted);
  }

  void start(const Challenge& blank, OnCaller on_caller) {
    on_caller_ = std::move(on_caller);
    challenge_ = blank;
    close_on_exec(socket_.native_handle());
    limit_to(kHandshakeSeconds);
    fill_random(challenge_.nonce);
    challenge_.checksum = checksum_of(challenge_);
    send(challenge_, [this] { receive(response_, [this] { judge(); }); });
  }

  bool proved() const { return verdict_.proof != Token::Proof{}; }
  double age() const { return seconds_between(began_); }

 private:
  void judge() {
    if (!is_intact(response_)) return;
    if (token_.accepts(response_.proof, transcript(Purpose::kProofOfDialler).bytes()))
      verdict_.proof = token_.prove(transcript(Purpose::kProofOfListener).bytes());
    verdict_.checksum = checksum_of(verdict_);
    send(verdict_, [this] { proved() ? establish(Side::kListener) : give_up("wrong token"); });
  }

  void on_link(std::unique_ptr<Link> link) override {
    on_caller_(std::move(link), response_.caller);
  }

  OnCaller on_caller_;
  Clock::time_point began_ = Clock::now();
};

struct Listener {
  Reactor& reactor;
  std::vector<tcp::acceptor> acceptors;
  Token token;
  Challenge blank;  // without its nonce
  OnCaller on_caller;
  std::deque<std::weak_ptr<Answering>> pending;  // handshakes in which the token is not yet proved
};

// Unauthenticated connections must leave enough descriptors for links and files.
std::size_t most_pending() {
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) != 0) return kMaxPendingHandshakes;
  return std::clamp<std::size_t>(files.rlim_cur / 4, 1, kMaxPendingHandshakes);
}

void accept_next(const std::shared_ptr<Listener>& self, tcp::acceptor& acceptor) {
  const auto again = [self, &acceptor] { accept_next(self, acceptor); };
  auto& pending = self->pending;
  std::erase_if(pending, [](const auto& one) { return one.expired() || one.lock()->proved(); });
  if (pending.size() >= most_pending()) {
    // Workers answer at once, so the oldest handshake is the least likely to be a worker's.
    const std::shared_ptr<Answering> oldest = pending.front().lock();
    if (oldest->age() < kSafeSeconds) return self->reactor.after(0.01, again);
    oldest->give_up("too many handshakes");
    pending.pop_front();
  }
  acceptor.async_accept([self, again](std::error_code error, tcp::socket socket) {
    // Most likely we are out of descriptors, which takes a moment to change.
    if (error) return self->reactor.after(0.05, again);
    const auto handshake =
        std::make_shared<Answering>(self->reactor, std::move(socket), self->token);
    self->pending.push_back(handshake);
    handshake->start(self->blank, self->on_caller);
    again();
  });
}

}  // namespace

Address listen(Reactor& reactor, const Address& address, const Token& token, OnCaller on_caller,
               std::uint64_t id) {
  // Closing is not enough to free the port, if a forked child has the sockets too.
  const auto stop = [owner = ::getpid()](Listener* listener) {
    for (tcp::acceptor& acceptor : listener->acceptors) {
      if (::getpid() == owner) ::shutdown(acceptor.native_handle(), SHUT_RDWR);
    }
    delete listener;
  };
  const std::shared_ptr<Listener> self(
      new Listener{reactor, bind_to(reactor.context(), address), token, {}, std::move(on_caller)},
      stop);
  std::vector<std::string> hosts;
  for (tcp::acceptor& acceptor : self->acceptors) {
    close_on_exec(acceptor.native_handle());
    hosts.push_back(acceptor.local_endpoint().address().to_string());
    accept_next(self, acceptor);
  }
  self->blank = {.listener = id,
                 .everywhere = is_everywhere(hosts[0]) ? 1U : 0U,
                 .allows_plain_text = token.allows_plain_text() ? 1U : 0U};
  return {join_hosts(hosts), self->acceptors[0].local_endpoint().port()};
}

}  // namespace treering
