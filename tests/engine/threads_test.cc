#include "base/threads.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <thread>
#include <vector>

#include "base/system.h"

namespace treering {
namespace {

// Returns the number of tasks that ran other than once, or shared their thread's number.
std::size_t faults_in_a_loop(ThreadPool& pool, std::size_t tasks) {
  std::vector<int> runs(tasks);
  std::vector<std::atomic<bool>> busy(pool.size());
  pool.run(tasks, [&](std::size_t task, std::size_t thread) {
    runs[task] += busy.at(thread).exchange(true) ? 2 : 1;
    if (task % 16 == 0) std::this_thread::yield();
    busy[thread] = false;
  });
  return tasks - static_cast<std::size_t>(std::ranges::count(runs, 1));
}

TEST(SharedThreads, ServeManyCallersAndLoopsWithinLoops) {
  std::atomic<std::size_t> faults = 0;
  std::vector<std::jthread> callers;
  for (std::size_t threads = 2; threads < 8; ++threads) {
    callers.emplace_back([&faults, threads] {
      ThreadPool pool(threads);
      for (std::size_t i = 0; i < 60; ++i) faults += faults_in_a_loop(pool, i % 20);
      pool.run(8, [&](std::size_t task, std::size_t /*thread*/) {
        faults += faults_in_a_loop(pool, task);
      });
    });
  }
  callers.clear();
  EXPECT_EQ(faults, 0U);
}

// No task can end before all have begun, so each needs a thread of its own.
TEST(SharedThreads, AllJoinALoopWhetherNewSpinningOrAsleep) {
  constexpr std::size_t kThreads = 24;
  ThreadPool pool(kThreads);
  for (const double pause : {0.0, 0.0, 0.0002, 0.05}) {
    std::this_thread::sleep_for(Seconds(pause));
    std::latch all_begun(kThreads);
    std::vector<int> tasks_by_thread(kThreads);
    pool.run(kThreads, [&](std::size_t /*task*/, std::size_t thread) {
      ++tasks_by_thread[thread];
      all_begun.arrive_and_wait();
    });
    EXPECT_EQ(tasks_by_thread, std::vector<int>(kThreads, 1));
  }
}

}  // namespace
}  // namespace treering
