#include "tracker_host.h"

#include "base/overloaded.h"

namespace treering::simulation {

TrackerHost::TrackerHost(World& world, Wires& wires, Host& host, const TrackerOptions& options,
                         Hooks hooks)
    : world_(world),
      host_(host),
      loop_(world, wires, host),
      hooks_(std::move(hooks)),
      tracker_(options, world.bits(), world.now()) {
  wires.listen(Wires::kTracker, host,
               [this](std::unique_ptr<Link> link, Caller /*caller*/) { accept(std::move(link)); });
  loop_.every(Tracker::kTickSeconds, [this] { handle(event::Tick{}); });
}

void TrackerHost::accept(std::unique_ptr<Link> link) {
  const ConnectionId id = ++last_connection_;
  const auto on_message = [this, id](const Bytes& bytes) {
    auto message = decode<WorkerMessage>(bytes);
    if (std::holds_alternative<message::Heartbeat>(message))
      channels_.at(id).send(encode<TrackerMessage>(message::Heartbeat{}));
    handle(event::Received{id, std::move(message)});
  };
  const auto on_end = [this, id](const std::string& why) {
    channels_.erase(id);
    handle(event::Disconnected{id, why});
  };
  channels_.try_emplace(id, loop_, std::move(link), Channel::Handlers{on_message, on_end});
}

void TrackerHost::handle(const Event& event) {
  const Overloaded perform{
      [this](const action::Send& send) {
        const auto channel = channels_.find(send.to);
        if (channel != channels_.end()) channel->second.send(encode(send.message));
      },
      [this](const action::Close& close) { channels_.erase(close.connection); },
      [](const action::Print& /*print*/) {},
      [this](const action::Notify& notify) { world_.note("tracker: " + notify.text); },
      [this](const action::Kill& kill) { hooks_.kill(kill); },
      [this](const action::Restart& restart) { hooks_.restart(restart); },
      [this](const action::End& end) { hooks_.end(end); }};
  for (const auto& decided : tracker_.step(event, world_.now())) std::visit(perform, decided);
}

}  // namespace treering::simulation
