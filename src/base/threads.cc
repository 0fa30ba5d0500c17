#include "base/threads.h"

#include <atomic>
#include <exception>
#include <mutex>

#include "base/float_mode.h"
#include "base/interrupt.h"
#include "base/shared_threads.h"

namespace treering {

// NOLINTNEXTLINE(readability-make-member-function-const): it puts the shared threads to work.
void ThreadPool::run(std::size_t tasks, const std::function<void(std::size_t, std::size_t)>& body) {
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr error;
  std::size_t failed_task = tasks;
  const auto work = [&](std::size_t thread) {
    const StandardFloatMode mode;
    for (std::size_t task = next++; task < tasks; task = next++) {
      try {
        check_interrupt();
        body(task, thread);
      } catch (...) {
        next = tasks;
        const std::scoped_lock lock(mutex);
        if (task < failed_task) {
          failed_task = task;
          error = std::current_exception();
        }
      }
    }
  };
  share_work(std::min(size_, tasks), std::cref(work));
  if (error) std::rethrow_exception(error);
}

}  // namespace treering
