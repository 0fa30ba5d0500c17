// Preloaded into a job, this kills a worker with SIGKILL at a chosen moment, so that the product
// needs no hooks for tests. KILL_AT is a list of TASK:ATTEMPT:CALL:N, for the Nth such call.

#include <dlfcn.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <string>

namespace {

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void count(const char* call, std::atomic<int>& calls) {
  const std::string moment = " " + variable("DMLC_TASK_ID") + ":" + variable("DMLC_NUM_ATTEMPT") +
                             ":" + call + ":" + std::to_string(++calls) + " ";
  if ((" " + variable("KILL_AT") + " ").find(moment) != std::string::npos)
    ::kill(::getpid(), SIGKILL);
}

template <auto* kOurs, class... Args>
auto count_and_call(const char* call, Args... args) {
  static std::atomic<int> calls;
  static auto* const real = reinterpret_cast<decltype(kOurs)>(::dlsym(RTLD_NEXT, call));
  count(call, calls);
  return real(args...);
}

[[gnu::destructor]] void at_exit() {
  static std::atomic<int> calls;
  count("exit", calls);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" {

ssize_t send(int fd, const void* data, size_t size, int flags) {
  return count_and_call<&send>("send", fd, data, size, flags);
}
ssize_t pread(int fd, void* data, size_t size, off_t offset) {
  return count_and_call<&pread>("pread", fd, data, size, offset);
}
int connect(int fd, const sockaddr* address, socklen_t size) {
  return count_and_call<&connect>("connect", fd, address, size);
}
int fsync(int fd) { return count_and_call<&fsync>("fsync", fd); }
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
