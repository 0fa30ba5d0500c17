#pragma once

// The threads that all parallel loops of a process share. They start when they are first needed,
// and then wait for more work: they spin for a moment, and then sleep.
//
// The caller of a loop always works on it too, and never waits for a thread that has not joined. So
// a loop is not held up by a thread that the system has not scheduled, or that could not start. A
// forked child starts threads of its own.

#include <cstddef>
#include <functional>

namespace treering {

// Calls `work(0)` on this thread, and `work(1)` to `work(threads - 1)` on other threads, if any
// become free in time. Returns when all calls that began have ended. `work` must not throw. Since
// the other calls may never happen, it must not return while any task is still unclaimed.
void share_work(std::size_t threads, const std::function<void(std::size_t)>& work) noexcept;

}  // namespace treering
