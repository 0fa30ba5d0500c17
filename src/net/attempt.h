#pragma once

// The dialler's side of the handshake. For src/net only.

#include <cstring>

#include "net/handshake.h"

namespace treering::handshake {

inline constexpr std::int32_t kRabitGreeting = 0xff99;

// One connection to one address. It stops after the challenge, until it is told to respond.
class Attempt : public Handshake {
 public:
  enum class Stage : std::uint8_t { kConnecting, kChallenged, kResponding, kProved, kFailed };

  Attempt(Reactor& reactor, const Token& token, std::function<void()> on_stage)
      : Handshake(reactor, token), on_stage_(std::move(on_stage)) {}

  void start(const asio::ip::tcp::endpoint& to, std::uint64_t callee) {
    const auto connected = then([=, this] {
      // The kernel may pick the very port that we dial, if nobody listens there yet.
      std::error_code ignored;
      const asio::ip::tcp::endpoint from = socket_.local_endpoint(ignored);
      if (from == to) return give_up(system_message(ECONNREFUSED));
      result_ = {.local_host = from.address().to_string(), .remote_host = to.address().to_string()};
      if (callee == kAnyTracker) return greet_as_rabit();
      receive(challenge_.magic, [=, this] { read_challenge(callee); });
    });
    socket_.async_connect(to, [connected](std::error_code error) { connected(error, 0); });
    if (socket_.is_open()) close_on_exec(socket_.native_handle());
  }

  // Damage to a length in TLS's hellos leaves both ends waiting, so TLS gets a limit of its own.
  void respond(Caller caller, double seconds_for_tls) {
    seconds_for_tls_ = seconds_for_tls;
    stage_ = Stage::kResponding;
    response_.caller = caller;
    fill_random(std::span(response_.nonce).subspan(sent_early_));
    response_.allows_plain_text = token_.allows_plain_text() ? 1 : 0;
    response_.proof = token_.prove(transcript(Purpose::kProofOfDialler).bytes());
    response_.checksum = checksum_of(response_);
    asio::async_write(socket_, asio::buffer(&response_, sizeof(response_)) + sent_early_,
                      then([this] { receive(verdict_, [this] { conclude(); }); }));
  }

  void give_up(const std::string& why) override {
    Handshake::give_up(why);
    if (stage_ == Stage::kFailed) return;
    result_.error = why;
    reach(Stage::kFailed);
  }

  Stage stage() const { return stage_; }
  Dialled& result() { return result_; }

 private:
  // Rabit's tracker waits for the client to speak, and crashes if the client sends nothing. So we
  // send Rabit's greeting first. Our own tracker reads it as the start of our nonce.
  void greet_as_rabit() {
    sent_early_ = sizeof(kRabitGreeting);
    std::memcpy(response_.nonce.data(), &kRabitGreeting, sent_early_);
    std::error_code ignored;
    socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
    send(kRabitGreeting, [this] {
      asio::async_read(socket_, asio::buffer(challenge_.magic, sent_early_),
                       then([this] { read_answer_to_greeting(); }));
    });
  }

  void read_answer_to_greeting() {
    if (std::memcmp(challenge_.magic.data(), &kRabitGreeting, sent_early_) != 0) {
      return asio::async_read(socket_, asio::buffer(challenge_.magic) + sent_early_,
                              then([this] { read_challenge(0); }));
    }
    result_.old_tracker = release();
    reach(Stage::kProved);
  }

  void read_challenge(std::uint64_t callee) {
    if (challenge_.magic != Challenge().magic) {
      return give_up("it does not speak this treering's protocol");
    }
    const auto rest = asio::buffer(&challenge_, sizeof(challenge_)) + sizeof(challenge_.magic);
    asio::async_read(socket_, rest, then([=, this] {
                       if (!is_intact(challenge_)) return;
                       if (challenge_.listener == callee) return reach(Stage::kChallenged);
                       give_up(challenge_.listener == 0 ? "a tracker answers there"
                                                        : "some other worker answers there");
                     }));
  }

  void conclude() {
    if (!is_intact(verdict_)) return;
    result_.wrong_token =
        !token_.accepts(verdict_.proof, transcript(Purpose::kProofOfListener).bytes());
    if (result_.wrong_token) return give_up("it has another token");
    limit_to(seconds_for_tls_);
    establish(Side::kDialler);
  }

  void on_link(std::unique_ptr<Link> link) override {
    result_.link = std::move(link);
    result_.listens_everywhere = challenge_.everywhere != 0;
    reach(Stage::kProved);
  }

  void reach(Stage stage) {
    stage_ = stage;
    on_stage_();
  }

  std::function<void()> on_stage_;
  Stage stage_ = Stage::kConnecting;
  std::size_t sent_early_ = 0;  // the bytes of the response that the greeting has sent
  double seconds_for_tls_ = 0;
  Dialled result_;
};

}  // namespace treering::handshake
