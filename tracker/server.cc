#include "tracker/server.h"

#include <array>
#include <bit>

#include "base/hash.h"
#include "base/log.h"
#include "base/overloaded.h"
#include "base/text.h"
#include "net/connect.h"

namespace treering {
namespace {

// After a failure, how long workers get to collect the cause.
constexpr double kLingerSeconds = 2;

std::uint64_t new_job_id() {
  std::array<unsigned char, 8> bytes{};
  fill_random(bytes);
  return std::bit_cast<std::uint64_t>(bytes);
}

}  // namespace

TrackerServer::TrackerServer(Reactor& reactor, const Address& address, const Token& token,
                             const TrackerOptions& options, Hooks hooks)
    : reactor_(reactor),
      hooks_(std::move(hooks)),
      tracker_(options, new_job_id(), Clock::now()),
      address_(listen(reactor, address, token, [this](Descriptor socket, Caller /*caller*/) {
        accept(std::move(socket));
      })) {
  reactor.every(Tracker::kTickSeconds, [this] { handle(event::Tick{}); });
}

void TrackerServer::accept(Descriptor socket) {
  const ConnectionId id = next_connection_++;
  const auto on_message = [this, id](const Bytes& bytes) {
    handle(event::Received{id, decode<WorkerMessage>(bytes)});
  };
  const auto on_end = [this, id](const std::string& why) {
    channels_.erase(id);
    handle(event::Disconnected{id, why});
  };
  channels_.try_emplace(id, reactor_, std::move(socket), Channel::Handlers{on_message, on_end});
}

void TrackerServer::handle(const Event& event) {
  if (halted_) return;
  for (const Action& decided : tracker_.step(event, Clock::now())) perform(decided);
}

void TrackerServer::perform(const Action& decided) {
  const Overloaded carry_out{
      [this](const action::Send& send) {
        const auto channel = channels_.find(send.to);
        if (channel != channels_.end()) channel->second.send(encode(send.message));
      },
      [this](const action::Close& close) { channels_.erase(close.connection); },
      [](const action::Print& print) { write_stdout(printable(print.line) + "\n"); },
      [](const action::Notify& notify) { log_notice(notify.text); },
      [this](const action::Kill& kill) { hooks_.kill(kill); },
      [this](const action::Restart& restart) { hooks_.restart(restart); },
      [this](const action::End& end) {
        if (end.failure) log_error(end.failure->message);
        hooks_.on_end(end.failure ? end.failure->status : 0);
      }};
  std::visit(carry_out, decided);
}

int serve_job(const Address& address, const Token& token, const TrackerOptions& options,
              const std::function<void(const Address&)>& on_listening) {
  Reactor reactor;
  std::optional<int> status;
  const auto on_end = [&](int exit_status) {
    status = exit_status;
    reactor.after(kLingerSeconds, [&] { reactor.stop(); });
  };
  TrackerServer server(reactor, address, token, options, {.on_end = on_end});
  reactor.every(Tracker::kTickSeconds / 5, [&] {
    if (status && !server.has_connections()) reactor.stop();
  });
  on_listening(server.address());
  reactor.run();
  return status.value_or(kExitFailed);
}

}  // namespace treering
