#pragma once

// All parallel loops of a process share its threads. They start when they are first needed, and
// then wait for more work: they spin for a moment, and then sleep.
//
// The caller of a loop always works on it too, and never waits for a thread that has not joined. So
// a loop is not held up by a thread that the system has not scheduled, or that could not start. A
// forked child starts threads of its own.

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>

#include "base/range.h"

namespace treering {

// Runs parallel loops on up to `size()` threads: the caller's, and those that the process shares.
// It costs nothing to make one.
class ThreadPool {
 public:
  explicit ThreadPool(std::size_t threads) : size_(std::max<std::size_t>(threads, 1)) {}

  std::size_t size() const { return size_; }

  // Runs `body(task, thread)` for each task, handing tasks out in order. No two running calls share
  // a `thread`, which is below `size()`. If tasks throw, the first task's exception is passed on.
  void run(std::size_t tasks, const std::function<void(std::size_t, std::size_t)>& body);

  // Runs `body(range, thread)` over [0, total), in ranges of at most `grain` items.
  template <class Body>
  void run_ranges(std::size_t total, std::size_t grain, Body body) {
    run(divide_up(total, grain), [&](std::size_t task, std::size_t thread) {
      body(Range{task * grain, std::min(total, (task + 1) * grain)}, thread);
    });
  }

 private:
  std::size_t size_;
};

}  // namespace treering
