#include "base/interrupt.h"

#include <algorithm>
#include <thread>
#include <utility>

namespace treering {
namespace {

thread_local InterruptScope* innermost = nullptr;

}  // namespace

InterruptScope::InterruptScope(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(innermost, this)) {}

InterruptScope::~InterruptScope() { innermost = outer_; }

void InterruptScope::poll() {
  if (seconds_between(last_) < kInterruptSeconds) return;
  check_();
  last_ = Clock::now();
}

void check_interrupt() {
  if (innermost != nullptr) innermost->poll();
}

void pause_for(double seconds) {
  const Clock::time_point start = Clock::now();
  while (seconds_between(start) < seconds) {
    std::this_thread::sleep_for(Seconds(std::min(kInterruptSeconds, seconds)));
    check_interrupt();
  }
}

}  // namespace treering
