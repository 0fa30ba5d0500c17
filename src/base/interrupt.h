#pragma once

#include <functional>

#include "base/system.h"

namespace treering {

// The shortest time between two checks for an interrupt. Waits must wake up about this often.
inline constexpr double kInterruptSeconds = 0.1;

// While it lives, `check_interrupt` on this thread runs `check`, which throws to stop the work.
class InterruptScope {
 public:
  explicit InterruptScope(std::function<void()> check);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

  void poll();

 private:
  std::function<void()> check_;
  InterruptScope* outer_;
  Clock::time_point last_ = Clock::now();
};

// Long loops and waits call this, with no lock held. It may throw anything. Within an
// InterruptScope it reads the clock once, and outside one it does nothing.
void check_interrupt();

// A sleep that Ctrl-C can end.
void pause_for(double seconds);

}  // namespace treering
