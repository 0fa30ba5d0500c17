#include "io/store_calls.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <iostream>
#include <mutex>
#include <set>
#include <utility>

#include "base/cancelled.h"
#include "base/hash.h"
#include "base/interrupt.h"
#include "base/start_thread.h"
#include "base/text.h"
#include "io/arrow_module.h"

namespace treering {
namespace {

constexpr double kDefaultTimeout = 60;
constexpr double kFirstPauseSeconds = 0.1;
constexpr double kLongestPauseSeconds = 5;
constexpr double kReleaseSeconds = 2;
constexpr double kExitSeconds = 0.2;
// The library gives up first, and has this much time to say why.
constexpr double kGraceSeconds = 2;

double store_timeout() {
  const std::optional<std::string> text = environment_variable("TREERING_STORE_TIMEOUT");
  if (!text) return kDefaultTimeout;
  const std::optional<double> seconds = parse_as<double>(*text);
  if (seconds && *seconds >= 1 && *seconds <= kMaxTimeout) return *seconds;
  refuse("TREERING_STORE_TIMEOUT is {}, but must be a number of seconds, at least 1", quote(*text));
}

// What a process has open. A forked child must not use its parent's sockets, so it starts anew.
// This is never destroyed, since calls that were given up may still be running at exit.
struct Connections {
  struct Open {
    BucketAddress address;
    std::shared_ptr<StoreBucket> bucket;
  };

  std::mutex mutex;
  std::map<std::string, Open> buckets;  // by the root of their URLs
  std::set<ArrowStore*> stores;
  std::atomic<int> running_calls = 0;
  std::atomic<std::uint64_t> interrupts = 0;
  bool is_inherited = false;  // the parent process had started a store's library
};

Connections*& connections() {
  static Connections* current = [] {
    ::pthread_atfork(nullptr, nullptr, [] {
      Connections*& own = connections();
      own = new Connections{.is_inherited = own->is_inherited || !own->stores.empty()};
    });
    return new Connections;
  }();
  return current;
}

// Arrow's S3 library must be stopped before its static objects are destroyed. That would wait for
// calls that are still running, and in a forked child for threads that only the parent has. In
// those cases the process ends here, since destroying the objects could crash it.
void shut_down_stores(int status, void* /*unused*/) {
  Connections& all = *connections();
  const Clock::time_point start = Clock::now();
  while (all.running_calls > 0 && seconds_between(start) < kExitSeconds)
    std::this_thread::sleep_for(Seconds(kExitSeconds / 20));
  if (all.is_inherited || all.running_calls > 0) {
    std::cout.flush();
    static_cast<void>(std::fflush(nullptr));
    ::_exit(status);
  }
  const std::scoped_lock lock(all.mutex);
  all.buckets.clear();
  for (ArrowStore* store : std::exchange(all.stores, {})) store->shut_down();
}

std::shared_ptr<StoreBucket> open_bucket(ArrowStore& store, const std::string& root,
                                         const BucketAddress& address) {
  Connections& all = *connections();
  const std::scoped_lock lock(all.mutex);
  Connections::Open& open = all.buckets[root];
  if (open.bucket && open.address == address) return open.bucket;
  // Exit handlers run in reverse order, so ours must be added after the library's static objects.
  // It makes some when it starts, and some for its first bucket.
  if (all.stores.insert(&store).second) {
    store.start();
    ::on_exit(shut_down_stores, nullptr);
  }
  open = {address, store.open(address)};
  ::on_exit(shut_down_stores, nullptr);
  return open.bucket;
}

template <class Body>
std::future<void> run_detached(Body body) {
  std::promise<void> promise;
  std::future<void> future = promise.get_future();
  const auto count_down = [](Connections* all) { --all->running_calls; };
  ++connections()->running_calls;
  std::unique_ptr<Connections, decltype(count_down)> counted(connections());
  start_thread("reach an object store", [promise = std::move(promise), counted = std::move(counted),
                                         work = std::optional(std::move(body))]() mutable {
    // A write to a connection that the store has closed must fail, and not end the process.
    sigset_t signals;
    ::sigemptyset(&signals);
    ::sigaddset(&signals, SIGPIPE);
    ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    std::exception_ptr error;
    try {
      (*work)();
    } catch (...) {
      error = std::current_exception();
    }
    work.reset();
    counted.reset();
    error ? promise.set_exception(error) : promise.set_value();
  }).detach();
  return future;
}

// What a caller shares with the thread of its call.
struct Progress {
  std::atomic<Clock::time_point> last = Clock::now();
  std::atomic<bool> given_up = false;

  double idle_seconds() const { return seconds_between(last); }
};

void run_with_retries(const std::function<void()>& work, const Progress& progress, double seconds) {
  for (double longest = kFirstPauseSeconds;;
       longest = std::min(2 * longest, kLongestPauseSeconds)) {
    // The pause is random, so that workers that were throttled together do not return together.
    const double pause = longest * static_cast<double>(50 + random_id() % 50) / 100;
    try {
      return work();
    } catch (const StoreError& error) {
      if (error.kind != StoreError::Kind::kTransient || progress.given_up ||
          progress.idle_seconds() + pause > seconds)
        throw;
    }
    std::this_thread::sleep_for(Seconds(pause));
  }
}

// Only one thread of a parallel loop sees Ctrl-C, and then waits for the others. So it also ends
// their reads.
void wait_for(std::future<void>& call, Progress& progress, double timeout, bool is_read) {
  std::atomic<std::uint64_t>& interrupts = connections()->interrupts;
  const std::uint64_t before = interrupts;
  while (call.wait_for(Seconds(kInterruptSeconds)) != std::future_status::ready) {
    try {
      check_interrupt();
    } catch (...) {
      progress.given_up = true;
      ++interrupts;
      throw;
    }
    if (is_read && interrupts != before) {
      progress.given_up = true;
      throw Cancelled("a read from an object store was interrupted");
    }
    if (progress.idle_seconds() > timeout + kGraceSeconds) {
      progress.given_up = true;
      throw StoreError(StoreError::Kind::kTransient, "the store does not answer");
    }
  }
  call.get();
}

[[noreturn]] void report(std::string_view verb, const ObjectUrl& url, const StoreError& error,
                         double timeout) {
  const std::string message = fmt::format("cannot {} {}: {}", verb, url.text(),
                                          on_one_line(url.store->without_secrets(error.what())));
  switch (error.kind) {
    case StoreError::Kind::kTransient:
      fail(
          "{}\n  next: check the endpoint and the network; a request is tried for up to {} s, "
          "which TREERING_STORE_TIMEOUT changes",
          message, timeout);
    case StoreError::Kind::kDenied:
      refuse("{}\n  next: check the credentials ({}), and what they give access to", message,
             url.store->credentials);
    case StoreError::Kind::kMissing:
    case StoreError::Kind::kOther: break;
  }
  refuse("{}\n  next: check the URL, and the store's endpoint and region", message);
}

}  // namespace

void call_store(std::string_view verb, const ObjectUrl& url, Retry retry,
                std::function<void(const StoreCall&)> work) {
  auto* const store = static_cast<ArrowStore*>(
      load_arrow_module(std::string(url.store->module), url.text() + " is in an object store"));
  const BucketAddress address{url.bucket, url.host, url.store->variables(), store_timeout()};
  const auto progress = std::make_shared<Progress>();
  std::future<void> call = run_detached([=, root = url.root, work = std::move(work)] {
    const auto renew = [&] {
      progress->last = Clock::now();
      return !progress->given_up;
    };
    run_with_retries([&] { work({*open_bucket(*store, root, address), renew}); }, *progress,
                     retry == Retry::kYes ? address.timeout : 0);
  });
  try {
    wait_for(call, *progress, address.timeout, verb == "read");
  } catch (const StoreError& error) {
    report(verb, url, error, address.timeout);
  }
}

void release_in_store(std::shared_ptr<void> held) noexcept {
  try {
    run_detached([held = std::move(held)] {}).wait_for(Seconds(kReleaseSeconds));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it was destroyed here instead.
  }
}

}  // namespace treering
