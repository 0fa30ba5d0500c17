#include "tracker/server/console.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/progress_bar.h"
#include "base/start_thread.h"

namespace treering {
namespace {

constexpr std::size_t kBackedUpBytes = 1U << 20;
constexpr std::size_t kMaxBytes = 64U << 20;

bool is_dropped(Console::Stream stream, std::size_t unwritten) {
  if (stream == Console::Stream::kBottomLine) return unwritten > kBackedUpBytes;
  return stream == Console::Stream::kLog && unwritten > kMaxBytes;
}

}  // namespace

struct Console::Shared {
  Sink log;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::pair<Stream, std::string>> queue;
  bool closed = false;
  std::atomic<std::size_t> unwritten = 0;
  std::atomic<int> error = 0;

  void run() {
    while (true) {
      std::unique_lock lock(mutex);
      changed.wait(lock, [&] { return closed || !queue.empty(); });
      if (closed) return;
      const auto [stream, text] = std::move(queue.front());
      queue.pop_front();
      lock.unlock();
      if (stream == Stream::kBottomLine) {
        set_bottom_line(text);
      } else if (stream == Stream::kLog && log) {
        log(text);
      } else if (!write_above_bottom_line(stream == Stream::kErrors ? STDERR_FILENO : STDOUT_FILENO,
                                          text)) {
        if (stream == Stream::kResults && errno != EPIPE) error = errno;
      }
      unwritten -= text.size() + 1;
    }
  }
};

Console::Console(Sink log) : shared_(std::make_shared<Shared>()) {
  shared_->log = std::move(log);
  // The thread is detached, because it may be blocked in a write for ever.
  start_thread("write the job's output", [shared = shared_] { shared->run(); }).detach();
}

Console::~Console() {
  const std::scoped_lock lock(shared_->mutex);
  shared_->closed = true;
  shared_->changed.notify_one();
}

void Console::write(Stream stream, std::string text) {
  if (text.empty() ? stream != Stream::kBottomLine : is_dropped(stream, shared_->unwritten)) return;
  const std::scoped_lock lock(shared_->mutex);
  shared_->unwritten += text.size() + 1;  // the extra 1 makes an empty text count as pending too
  shared_->queue.emplace_back(stream, std::move(text));
  shared_->changed.notify_one();
}

bool Console::is_backed_up() const { return shared_->unwritten > kBackedUpBytes; }
bool Console::is_idle() const { return shared_->unwritten == 0; }
int Console::error() const { return shared_->error; }

}  // namespace treering
