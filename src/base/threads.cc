#include "base/threads.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <memory>
#include <mutex>
#include <span>

#include "base/cancelled.h"
#include "base/float_mode.h"
#include "base/interrupt.h"
#include "base/system.h"

namespace treering {
namespace {

using Counter = std::atomic<int>;
using Work = std::function<void(std::size_t)>;

constexpr int kMostLoops = 256;  // that run at once; further callers get no helpers
constexpr double kSpinSeconds = 200e-6;
constexpr int kPausesBetweenYields = 32;
// On a busy host one yield outlasts kSpinSeconds. A thread that slept then would be woken for every
// loop, and each time take the core from the caller.
constexpr int kYieldsBeforeSleep = 50;
// Each thread that is woken or started wakes this many more, so the caller never wakes them all.
constexpr int kFanOut = 4;
constexpr std::size_t kStackBytes = std::size_t{4} << 20;
// glibc reserves 64 MiB for each thread's malloc arena, and twice that while it aligns them.
constexpr std::size_t kArenaBytes = std::size_t{128} << 20;
constexpr double kRetrySeconds = 1;     // after a thread could not start
constexpr std::size_t kLinePair = 128;  // processors prefetch cache lines in pairs

void sleep_while(Counter& counter, int value) {
  ::syscall(SYS_futex, &counter, FUTEX_WAIT_PRIVATE, value, nullptr, nullptr, 0);
}

void wake(Counter& counter, int sleepers) {
  ::syscall(SYS_futex, &counter, FUTEX_WAKE_PRIVATE, sleepers, nullptr, nullptr, 0);
}

void pause_processor() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// Returns whether `is_over` came true within kSpinSeconds, or else within `yields` turns. It yields
// since cores may be shared.
template <class Condition>
bool spin_until(Condition is_over, int yields = 0) {
  if (is_over()) return true;
  const Clock::time_point start = Clock::now();
  do {
    for (int i = 0; i < kPausesBetweenYields; ++i) {
      pause_processor();
      if (is_over()) return true;
    }
    ::sched_yield();
  } while (--yields > 0 || seconds_between(start) < kSpinSeconds);
  return is_over();
}

void raise_to(Counter& counter, int value) {
  for (int seen = counter; seen < value && !counter.compare_exchange_weak(seen, value);) {
  }
}

// Under `ulimit -v` or `-d`, threads that only just fit would leave no memory for the work. So all
// of them must fit into what is still free, also those that have already taken their part.
bool has_room_for(int threads) {
  rlimit space{RLIM_INFINITY, RLIM_INFINITY};
  rlimit data = space;
  ::getrlimit(RLIMIT_AS, &space);
  ::getrlimit(RLIMIT_DATA, &data);
  if (space.rlim_cur == RLIM_INFINITY && data.rlim_cur == RLIM_INFINITY) return true;
  // This allocates nothing, since it must not throw.
  std::array<char, 256> text{};
  if (const int file = ::open("/proc/self/statm", O_RDONLY | O_CLOEXEC); file >= 0) {
    if (::read(file, text.data(), text.size() - 1) < 0) text.fill('\0');
    ::close(file);
  }
  std::array<std::size_t, 6> used{};  // the first is all address space, and the last is data
  char* at = text.data();
  for (std::size_t& bytes : used)
    bytes = std::strtoul(at, &at, 10) * static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  const auto count = static_cast<std::size_t>(threads);
  return used.front() + count * (kStackBytes + kArenaBytes) <= space.rlim_cur &&
         used.back() + count * 2 * kStackBytes <= data.rlim_cur;
}

int allowed_processors() {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return CPU_SETSIZE;
  return CPU_COUNT(&allowed);
}

// Where one caller offers its work. A slot is never freed, so any thread may look at it at any
// time. A thread counts itself as inside before it asks for a seat, and the caller withdraws the
// seats before it waits for those inside. So `work` outlives every call of it.
class alignas(kLinePair) Slot {
 public:
  bool take() { return !taken_ && !taken_.exchange(true); }
  bool has_seats() const { return seats_ > 0; }

  void open(const Work& work, int seats) {
    work_ = &work;
    offered_ = seats;
    seats_ = seats;
  }

  // Returns whether this thread got a seat.
  bool join() {
    ++inside_;
    const int left = seats_--;
    if (left > 0) {
      const int seat = offered_ - left + 1;
      (*work_)(static_cast<std::size_t>(seat));
      if (has_seats()) seats_ = 0;
    }
    if (--inside_ == 0 && caller_sleeps_) wake(inside_, 1);
    return left > 0;
  }

  void close() {
    if (has_seats()) seats_ = 0;
    if (!spin_until([&] { return inside_ == 0; })) {
      caller_sleeps_ = true;
      while (const int inside = inside_) sleep_while(inside_, inside);
      caller_sleeps_ = false;
    }
    taken_.store(false, std::memory_order_release);
  }

 private:
  Counter seats_ = 0;  // negative if more threads asked for a seat than got one
  Counter inside_ = 0;
  std::atomic<bool> caller_sleeps_ = false;
  int offered_ = 0;
  const Work* work_ = nullptr;
  alignas(kLinePair) std::atomic<bool> taken_ = false;
};

// It holds no lock and owns no memory, so a forked child can simply begin anew.
class SharedThreads {
 public:
  void share(int others, const Work& work) {
    Slot* const slot = take_slot();
    if (slot == nullptr) return work(0);
    if (others > most_threads_) raise_to(most_threads_, std::max(others, allowed_processors() - 1));
    slot->open(work, others);
    wanted_ += others;
    recruit();
    work(0);
    wanted_ -= others;
    slot->close();
  }

 private:
  Slot* take_slot() {
    for (int i = 0; i < kMostLoops; ++i) {
      Slot& slot = slots_[static_cast<std::size_t>(i)];
      if (!slot.take()) continue;
      raise_to(slots_used_, i + 1);
      return &slot;
    }
    return nullptr;
  }

  Slot* find_open_slot() {
    for (Slot& slot : std::span(slots_).first(static_cast<std::size_t>(slots_used_.load()))) {
      if (slot.has_seats()) return &slot;
    }
    return nullptr;
  }

  // Wakes or starts a few threads, if fewer are awake than the open loops have asked for.
  void recruit() {
    const int asleep = asleep_;
    const int lacking = std::min(kFanOut, wanted_ - (started_ - asleep));
    if (lacking <= 0 || find_open_slot() == nullptr) return;
    if (asleep > 0) {
      ++alarm_;
      wake(alarm_, lacking);
    }
    for (int i = asleep; i < lacking && start_thread(); ++i) {
    }
  }

  bool start_thread() {
    int started = started_;
    do {
      if (started >= std::min<int>(wanted_, most_threads_)) return false;
      if (Clock::now().time_since_epoch().count() < next_attempt_) return false;
    } while (!started_.compare_exchange_weak(started, started + 1));
    if (has_room_for(started + 1) && create_thread()) return true;
    next_attempt_ = (Clock::now() + to_duration(kRetrySeconds)).time_since_epoch().count();
    --started_;
    return false;
  }

  bool create_thread() {
    const auto body = [](void* self) -> void* { static_cast<SharedThreads*>(self)->serve(); };
    pthread_attr_t attributes;
    ::pthread_attr_init(&attributes);
    ::pthread_attr_setstacksize(&attributes, kStackBytes);
    ::pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread{};
    const bool created = ::pthread_create(&thread, &attributes, body, this) == 0;
    ::pthread_attr_destroy(&attributes);
    return created;
  }

  [[noreturn]] void serve() {
    // In a library that was loaded at run time, a thread's first use of thread-local variables
    // allocates them, and aborts if memory has run out by then. So touch ours and the runtime's
    // now.
    check_interrupt();
    static_cast<void>(std::current_exception());
    while (true) {
      recruit();
      while (spin_until([&] { return join_a_loop(); }, kYieldsBeforeSleep)) {
      }
      const int alarm = alarm_;
      ++asleep_;
      if (find_open_slot() == nullptr) sleep_while(alarm_, alarm);
      --asleep_;
    }
  }

  bool join_a_loop() {
    Slot* const slot = find_open_slot();
    return slot != nullptr && slot->join();
  }

  std::array<Slot, kMostLoops> slots_;
  Counter slots_used_ = 0;
  alignas(kLinePair) Counter wanted_ = 0;  // the threads that all open loops ask for
  Counter most_threads_ = 0;  // one for each further processor, or what the widest loop asked for
  Counter started_ = 0;
  Counter asleep_ = 0;
  Counter alarm_ = 0;  // a futex, which changes before sleepers are woken
  std::atomic<Clock::rep> next_attempt_ = 0;
};

constinit SharedThreads shared;
[[maybe_unused]] const int fork_handler =
    ::pthread_atfork(nullptr, nullptr, [] { std::construct_at(&shared); });

// Calls `work(0)` on this thread, and `work(1)` to `work(threads - 1)` on other threads, if any
// become free in time. Returns when all calls that began have ended. `work` must not throw. Since
// the other calls may never happen, it must not return while any task is still unclaimed.
void share_work(std::size_t threads, const Work& work) noexcept {
  if (threads <= 1) return work(0);
  shared.share(static_cast<int>(threads - 1), work);
}

}  // namespace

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
      } catch (const Cancelled&) {
        next = tasks;
        const std::scoped_lock lock(mutex);
        if (!error) error = std::current_exception();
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
