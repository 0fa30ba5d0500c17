#pragma once

#include <functional>
#include <map>
#include <optional>

#include "net/channel.h"
#include "net/reactor.h"
#include "net/token.h"
#include "tracker/console.h"
#include "tracker/tracker.h"

namespace treering {

// Feeds a Tracker from sockets and a timer, and carries out what it decides.
class TrackerServer {
 public:
  struct Hooks {
    std::function<void(int exit_status)> on_end;
    // Needed under a launcher only.
    std::function<void(const action::Kill&)> kill;
    std::function<void(const action::Restart&)> restart;
  };

  TrackerServer(Reactor& reactor, Console& console, const Address& address, const Token& token,
                const TrackerOptions& options, Hooks hooks);

  const Address& address() const { return address_; }
  bool has_connections() const { return !channels_.empty(); }

  void handle(const Event& event);

  // Takes no more decisions. For a launcher that is ending the job itself.
  void halt() { halted_ = true; }

 private:
  void accept(Descriptor socket);
  void perform(const Action& decided);

  Reactor& reactor_;
  Console& console_;
  Hooks hooks_;
  Tracker tracker_;
  Address address_;
  std::map<ConnectionId, Channel> channels_;
  ConnectionId next_connection_ = 1;
  bool halted_ = false;
};

// Runs a tracker for workers that something else starts, until the job ends. Calls `on_listening`
// once it can be reached, and returns the job's exit status.
int serve_job(const Address& address, const Token& token, const TrackerOptions& options,
              const std::function<void(const Address&)>& on_listening);

}  // namespace treering
