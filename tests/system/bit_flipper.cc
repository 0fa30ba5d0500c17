// Preloaded into a worker, this flips one bit in what its main thread sends next after each
// SIGUSR2. That thread sends to peers alone. A packet filter would do it too, but not in a user
// namespace.

#include <dlfcn.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <random>
#include <string>
#include <utility>

namespace {

std::atomic<bool> is_due;

[[gnu::constructor]] void await_signals() {
  static_cast<void>(std::signal(SIGUSR2, [](int /*signal*/) { is_due = true; }));
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" ssize_t send(int fd, const void* data, size_t size, int flags) {
  static auto* const real = reinterpret_cast<decltype(&send)>(::dlsym(RTLD_NEXT, "send"));
  if (!is_due || size == 0 || ::gettid() != ::getpid()) return real(fd, data, size, flags);
  static std::minstd_rand random(static_cast<unsigned>(::getpid()));
  const std::size_t bit = random() % (8 * size);
  std::string damaged(static_cast<const char*>(data), size);
  damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << bit % 8));
  const ssize_t sent = real(fd, damaged.data(), size, flags);
  if (std::cmp_greater(sent, bit / 8)) is_due = false;
  return sent;
}
