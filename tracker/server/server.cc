#include "tracker/server/server.h"

#include "base/hash.h"
#include "base/log.h"
#include "base/overloaded.h"
#include "base/text.h"
#include "net/connect.h"

namespace treering {
namespace {

void require_descriptors(std::size_t needed) {
  const std::size_t limit = allow_descriptors(needed);
  if (limit >= needed) return;
  fail(
      "this many workers need {} open files, but the limit is {}\n  next: raise `ulimit -n`, or "
      "use fewer workers",
      needed, limit);
}

TrackerOptions with_terminal(TrackerOptions options, bool has_terminal) {
  options.shows_progress = has_terminal;
  return options;
}

}  // namespace

TrackerServer::TrackerServer(Reactor& reactor, Console& console, const Address& address,
                             const Token& token, const TrackerOptions& options, Hooks hooks)
    : reactor_(reactor),
      console_(console),
      hooks_(std::move(hooks)),
      has_terminal_(can_show_progress()),
      tracker_(with_terminal(options, has_terminal_), random_id(), Clock::now()),
      address_(listen(
          reactor, address, token,
          [this](std::unique_ptr<Link> link, Caller /*caller*/) { accept(std::move(link)); })) {
  // Each worker needs a socket, and under a launcher also two pipes.
  require_descriptors(64 + kMaxPendingHandshakes +
                      std::size_t{options.workers} * (options.max_restarts ? 3 : 1));
  reactor.every(Tracker::kTickSeconds, [this] { handle(event::Tick{}); });
}

void TrackerServer::accept(std::unique_ptr<Link> link) {
  const ConnectionId id = next_connection_++;
  const auto on_message = [this, id](const Bytes& bytes) {
    auto message = decode<WorkerMessage>(bytes);
    // The reply lets a worker distinguish a tracker that is waiting from one that hangs.
    if (std::holds_alternative<message::Heartbeat>(message))
      perform(action::Send{id, message::Heartbeat{}});
    if (const auto* const progress = std::get_if<Progress>(&message)) show(*progress);
    if (std::holds_alternative<message::SavesOnStop>(message)) workers_save_on_stop_ = true;
    handle(event::Received{id, std::move(message)});
  };
  const auto on_end = [this, id](const std::string& why) {
    channels_.erase(id);
    handle(event::Disconnected{id, why});
  };
  channels_.try_emplace(id, reactor_, std::move(link), Channel::Handlers{on_message, on_end});
}

void TrackerServer::show(const Progress& progress) {
  const std::string line = ended_ || !has_terminal_ ? "" : progress_line(progress);
  if (std::exchange(has_bar_, !line.empty()) || has_bar_)
    console_.write(Console::Stream::kBottomLine, line);
}

void TrackerServer::halt() {
  tracker_.halt();
  ended_ = true;
  show({});
}

// An exit can be reported before the process's last messages are read. Handling it closes the
// connection, so those messages are read first.
void TrackerServer::note_exit(const event::Exited& exit) {
  const auto channel = channels_.find(tracker_.connection_of(exit.task));
  if (channel != channels_.end()) channel->second.catch_up();
  handle(exit);
}

void TrackerServer::handle(const Event& event) {
  for (const Action& next : tracker_.step(event, Clock::now())) perform(next);
}

void TrackerServer::perform(const Action& next) {
  const Overloaded visitor{
      [this](const action::Send& send) {
        const bool settles = std::holds_alternative<message::Done>(send.message) ||
                             std::holds_alternative<message::Failed>(send.message);
        if (settles && hooks_.on_settled && !has_tasks_to_tell()) hooks_.on_settled();
        const auto channel = channels_.find(send.to);
        if (channel != channels_.end()) channel->second.send(encode(send.message));
      },
      [this](const action::Close& close) { channels_.erase(close.connection); },
      [this](const action::Print& print) {
        console_.write(Console::Stream::kLog, printable(print.text));
      },
      [this](const action::Notify& notify) {
        console_.write(Console::Stream::kErrors, notice_line(notify.text));
      },
      [this](const action::Kill& kill) { hooks_.kill(kill); },
      [this](const action::Restart& restart) { hooks_.restart(restart); },
      [this](const action::End& end) {
        ended_ = true;
        show({});
        hooks_.on_end(end.failure);
      }};
  std::visit(visitor, next);
}

}  // namespace treering
