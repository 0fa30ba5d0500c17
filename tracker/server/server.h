#pragma once

#include <functional>
#include <map>
#include <optional>

#include "net/channel.h"
#include "net/reactor.h"
#include "net/token.h"
#include "tracker/server/console.h"
#include "tracker/server/tracker.h"

namespace treering {

// Feeds events to a Tracker from sockets and a timer, and carries out the actions that it returns.
class TrackerServer {
 public:
  struct Hooks {
    std::function<void(const std::optional<Failure>&)> on_end;
    // Only a launcher needs to set these two.
    std::function<void(const action::Kill&)> kill;
    std::function<void(const action::Restart&)> restart;
    // If set, this runs before each worker is told that the job is done or has failed, unless
    // tasks that have yet to find the tracker must be told too.
    std::function<void()> on_settled;
  };

  TrackerServer(Reactor& reactor, Console& console, const Address& address, const Token& token,
                const TrackerOptions& options, Hooks hooks);

  const Address& address() const { return address_; }
  bool has_connections() const { return !channels_.empty(); }
  bool has_tasks_to_tell() const { return tracker_.has_tasks_to_tell(); }
  bool workers_save_on_stop() const { return workers_save_on_stop_; }

  // A launcher calls this when a worker's process has exited.
  void note_exit(const event::Exited& exit);

  // Stops the tracker's decisions. A launcher calls this when it ends the job itself.
  void halt();

 private:
  void accept(std::unique_ptr<Link> link);
  void handle(const Event& event);
  void show(const Progress& progress);
  void perform(const Action& next);

  Reactor& reactor_;
  Console& console_;
  Hooks hooks_;
  const bool has_terminal_;
  Tracker tracker_;
  Address address_;
  std::map<ConnectionId, Channel> channels_;
  ConnectionId next_connection_ = 1;
  bool ended_ = false;
  bool has_bar_ = false;
  bool workers_save_on_stop_ = false;
};

}  // namespace treering
