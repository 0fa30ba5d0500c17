#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/serial.h"
#include "io/file.h"
#include "net/reactor.h"

namespace treering {

// Length-prefixed messages between a worker and the tracker. For the reactor's thread only.
class Channel {
 public:
  struct Handlers {
    // An Error thrown from here ends the connection.
    std::function<void(const Bytes&)> on_message;
    // Called at most once, and never from within `send`.
    std::function<void(const std::string& why)> on_end;
  };

  Channel(Reactor& reactor, Descriptor socket, Handlers handlers);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  // No handler is called afterwards. Queued messages are still sent while the reactor runs.
  ~Channel();

  void send(const Bytes& message);

  // Delivers the messages that have arrived, now. It must not be called from a handler.
  void catch_up();

  // Applies `keep_alive` of keep_alive.h to the socket.
  void keep_alive(double seconds);

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace treering
