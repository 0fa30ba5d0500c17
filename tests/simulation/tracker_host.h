#pragma once

#include "net/channel.h"
#include "tracker/server/tracker.h"
#include "wires.h"

namespace treering::simulation {

// The real Tracker behind real Channels, on a simulated host.
class TrackerHost {
 public:
  struct Hooks {
    std::function<void(const action::Kill&)> kill;
    std::function<void(const action::Restart&)> restart;
    std::function<void(const action::End&)> end;
  };

  TrackerHost(World& world, Wires& wires, Host& host, const TrackerOptions& options, Hooks hooks);

  Host& host() { return host_; }
  void handle(const Event& event);

 private:
  void accept(std::unique_ptr<Link> link);

  World& world_;
  Host& host_;
  HostLoop loop_;
  Hooks hooks_;
  Tracker tracker_;
  std::map<ConnectionId, Channel> channels_;
  ConnectionId last_connection_ = 0;
};

}  // namespace treering::simulation
