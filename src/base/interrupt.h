#pragma once

#include <functional>

#include "base/system.h"

namespace treering {

// How often a thread's check runs, at most. Waits must wake up about as often.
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

// For long loops and waits, with no lock held. It may throw anything. It costs a look at the clock
// within a scope, and less outside one.
void check_interrupt();

// A sleep that Ctrl-C can end.
void pause_for(double seconds);

}  // namespace treering
