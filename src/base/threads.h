#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>

#include "base/range.h"

namespace treering {

class ThreadPool {
 public:
  explicit ThreadPool(std::size_t threads);
  ~ThreadPool();

  std::size_t size() const { return size_; }

  // Runs `body(task, thread)` for each task, handing tasks out in order. No two running calls share
  // a `thread`, which is below `size()`. If tasks throw, the first task's exception is passed on.
  void run(std::size_t tasks, const std::function<void(std::size_t, std::size_t)>& body);

  // Runs `body(range, thread)` over [0, total) in runs of at most `grain`.
  template <class Body>
  void run_ranges(std::size_t total, std::size_t grain, Body body) {
    run(divide_up(total, grain), [&](std::size_t task, std::size_t thread) {
      body(Range{task * grain, std::min(total, (task + 1) * grain)}, thread);
    });
  }

 private:
  struct Arena;
  std::size_t size_;
  std::unique_ptr<Arena> arena_;
};

}  // namespace treering
