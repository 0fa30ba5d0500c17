#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/serial.h"
#include "net/event_loop.h"
#include "net/link.h"

namespace treering {

// Length-prefixed messages between a worker and the tracker. For the loop's thread only.
class Channel {
 public:
  struct Handlers {
    // An Error thrown from here ends the connection.
    std::function<void(const Bytes&)> on_message;
    // Called at most once, and never from within `send`.
    std::function<void(const std::string& why)> on_end;
  };

  Channel(EventLoop& loop, std::unique_ptr<Link> link, Handlers handlers);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  // No handler is called afterwards. Queued messages are still sent while the loop runs.
  ~Channel();

  void send(const Bytes& message);

  // Delivers the messages that have arrived, now. It must not be called from a handler.
  void catch_up();

  // See Link::limit_silence.
  void limit_silence(double seconds);

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace treering
