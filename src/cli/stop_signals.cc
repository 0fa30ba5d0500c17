#include "cli/stop_signals.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <future>

#include "base/error.h"
#include "base/progress_bar.h"
#include "base/start_thread.h"
#include "base/system.h"

namespace treering {
namespace {

constexpr double kActionSeconds = 25;  // schedulers commonly kill after 30
constexpr int kNobodyListens = -1;
constexpr int kListening = 0;

// One of those, or the signal that the listener is acting on.
std::atomic<int> state = kNobodyListens;
sem_t wake_listener;

[[noreturn]] void exit_after(int signal) {
  erase_bottom_line_now();
  ::_exit(kExitAfterSignal + signal);
}

extern "C" void on_stop(int signal) {
  int seen = kListening;
  if (state.compare_exchange_strong(seen, signal)) ::sem_post(&wake_listener);
  if (seen == kNobodyListens) exit_after(signal);
}

}  // namespace

void exit_on_stop_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // If we were started with SIGHUP ignored, as under nohup, it stays so.
    if (std::signal(signal, on_stop) == SIG_IGN && signal == SIGHUP) {
      static_cast<void>(std::signal(signal, SIG_IGN));
    }
  }
}

BeforeStopping::BeforeStopping(std::function<void()> action) {
  ::sem_init(&wake_listener, 0, 0);
  thread_ = start_thread("wait for stop signals", [action = std::move(action)] {
    TEMP_FAILURE_RETRY(::sem_wait(&wake_listener));
    if (state == kNobodyListens) return;
    // If no further thread can start, the action runs on this one, with no limit on its time.
    const std::future<void> acting = std::async(action);
    if (acting.wait_for(Seconds(kActionSeconds)) == std::future_status::deferred) acting.wait();
    exit_after(state);
  });
  state = kListening;
}

BeforeStopping::~BeforeStopping() {
  if (int seen = kListening; state.compare_exchange_strong(seen, kNobodyListens)) {
    ::sem_post(&wake_listener);
  }
  thread_.join();
}

}  // namespace treering
