#pragma once

#include <functional>
#include <memory>

namespace treering {

// Runs actions one at a time on one thread. Reactor is the real one; the simulation has its own.
class EventLoop {
 public:
  using Action = std::function<void()>;

  // Waits for a descriptor, which must outlive it. Destroying it cancels its waits.
  class Watch {
   public:
    virtual ~Watch() = default;
    virtual void when_readable(Action action) = 0;
    virtual void when_writable(Action action) = 0;
  };

  virtual ~EventLoop() = default;

  // Only this method may be called from another thread.
  virtual void post(Action action) = 0;
  virtual void after(double seconds, Action action) = 0;
  virtual std::unique_ptr<Watch> watch(int descriptor) = 0;

  void every(double seconds, const Action& action) {
    after(seconds, [this, seconds, action] {
      action();
      every(seconds, action);
    });
  }
};

}  // namespace treering
