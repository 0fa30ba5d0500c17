#include "train/stop_signals.h"

#include <semaphore.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <future>
#include <mutex>
#include <set>

#include "base/error.h"
#include "base/progress_bar.h"
#include "base/start_thread.h"
#include "base/system.h"

namespace treering {
namespace {

constexpr std::array kStopSignals = {SIGINT, SIGTERM, SIGHUP};
constexpr double kActionSeconds = 25;  // schedulers commonly kill after 30

extern "C" [[noreturn]] void exit_after(int signal) {
  erase_bottom_line_now();
  ::_exit(kExitAfterSignal + signal);
}

// Signal handlers are global, and so is this. It is never destroyed, as its thread never ends.
struct Listener {
  std::array<struct sigaction, NSIG> replaced{};  // the program's own handlers, by signal
  std::array<std::atomic<bool>, NSIG> pending{};
  std::array<std::atomic<bool>, NSIG> passing{};  // its next arrival is for the program's handler
  sem_t wake{};
  const pid_t process = ::getpid();

  std::mutex mutex;  // held from before the actions until the signal has been passed on
  std::set<const std::function<void()>*> actions;
};
std::atomic<Listener*> listener = nullptr;

void pass_on(const Listener& state, int signal) {
  const struct sigaction& handler = state.replaced.at(static_cast<std::size_t>(signal));
  if (handler.sa_handler == SIG_DFL) exit_after(signal);
  if ((handler.sa_flags & SA_SIGINFO) == 0) return handler.sa_handler(signal);
  siginfo_t info{};
  info.si_signo = signal;
  handler.sa_sigaction(signal, &info, nullptr);
}

extern "C" void on_stop(int signal) {
  Listener& state = *listener;
  // A forked child has the handler, but neither the thread nor anything to save.
  const auto index = static_cast<std::size_t>(signal);
  if (state.process != ::getpid() || state.passing.at(index).exchange(false))
    return pass_on(state, signal);
  state.pending.at(index) = true;
  ::sem_post(&state.wake);
}

void act_on(Listener& state, int signal) {
  const std::scoped_lock lock(state.mutex);
  // If no further thread can start, the actions run on this one, with no limit on their time.
  const std::future<void> acting = std::async([&] {
    for (const auto* action : state.actions) (*action)();
  });
  if (acting.wait_for(Seconds(kActionSeconds)) == std::future_status::deferred) acting.wait();
  const auto index = static_cast<std::size_t>(signal);
  const auto handler = state.replaced.at(index).sa_handler;
  if (handler == SIG_DFL || handler == exit_after) exit_after(signal);
  // The program's handler gets a real signal, which also wakes a main thread that is blocked.
  state.passing.at(index) = true;
  ::kill(state.process, signal);
}

Listener& listener_of_this_process() {
  static std::mutex starting;
  const std::scoped_lock lock(starting);
  Listener* const earlier = listener;
  if (earlier != nullptr && earlier->process == ::getpid()) return *earlier;
  auto state = std::make_unique<Listener>();
  if (earlier != nullptr) state->replaced = earlier->replaced;
  ::sem_init(&state->wake, 0, 0);
  start_thread("wait for stop signals", [&own = *state] {
    while (TEMP_FAILURE_RETRY(::sem_wait(&own.wake)) == 0) {
      for (const int signal : kStopSignals) {
        if (own.pending.at(static_cast<std::size_t>(signal)).exchange(false)) act_on(own, signal);
      }
    }
  }).detach();
  listener = state.release();
  return *listener;
}

struct sigaction handler_of(int signal) {
  struct sigaction current{};
  ::sigaction(signal, nullptr, &current);
  return current;
}

}  // namespace

void exit_on_stop_signals() {
  for (const int signal : kStopSignals) {
    // If we were started with SIGHUP ignored, as under nohup, it stays so.
    if (signal != SIGHUP || handler_of(signal).sa_handler != SIG_IGN)
      static_cast<void>(std::signal(signal, exit_after));
  }
}

BeforeStopping::BeforeStopping(std::function<void()> action) : action_(std::move(action)) {
  Listener& state = listener_of_this_process();
  const std::scoped_lock lock(state.mutex);
  state.actions.insert(&action_);
  for (const int signal : kStopSignals) {
    const struct sigaction current = handler_of(signal);
    if (current.sa_handler == SIG_IGN || current.sa_handler == on_stop) continue;
    state.replaced.at(static_cast<std::size_t>(signal)) = current;
    state.passing.at(static_cast<std::size_t>(signal)) = false;
    struct sigaction ours{};
    ours.sa_handler = on_stop;
    // System calls are interrupted if they were before. Python relies on that to run its handlers.
    const bool restarts = current.sa_handler == SIG_DFL || (current.sa_flags & SA_RESTART) != 0;
    ours.sa_flags = restarts ? SA_RESTART : 0;
    ::sigaction(signal, &ours, nullptr);
  }
}

BeforeStopping::~BeforeStopping() {
  Listener& state = *listener;
  if (state.process != ::getpid()) return;
  const std::scoped_lock lock(state.mutex);
  state.actions.erase(&action_);
  if (!state.actions.empty()) return;
  for (const int signal : kStopSignals) {
    // A handler that the program has installed in the meantime stays.
    if (handler_of(signal).sa_handler == on_stop)
      ::sigaction(signal, &state.replaced.at(static_cast<std::size_t>(signal)), nullptr);
  }
}

}  // namespace treering
