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

// Feeds a Tracker from sockets and a timer, and carries out what it decides.
class TrackerServer {
 public:
  struct Hooks {
    std::function<void(const std::optional<Failure>&)> on_end;
    // Needed under a launcher only.
    std::function<void(const action::Kill&)> kill;
    std::function<void(const action::Restart&)> restart;
    // Optional. Before each worker is told that the job is done or has failed.
    std::function<void()> on_settled;
  };

  TrackerServer(Reactor& reactor, Console& console, const Address& address, const Token& token,
                const TrackerOptions& options, Hooks hooks);

  const Address& address() const { return address_; }
  bool has_connections() const { return !channels_.empty(); }

  // For a launcher.
  void note_exit(const event::Exited& exit);

  // Takes no more decisions. For a launcher that is ending the job itself.
  void halt();

 private:
  void accept(Descriptor socket);
  void handle(const Event& event);
  void show(const Progress& progress);
  void perform(const Action& decided);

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
};

}  // namespace treering
