// Preloaded into a job, this kills a worker with SIGKILL at a chosen moment, so that the product
// needs no hooks for tests. KILL_AT is a list of TASK:ATTEMPT:CALL:N, for the Nth such call. A
// `send` is a message by TCP or a copy into shared memory, so moments are alike on both transports.

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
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
auto call_real(const char* call, Args... args) {
  static auto* const real = reinterpret_cast<decltype(kOurs)>(::dlsym(RTLD_NEXT, call));
  return real(args...);
}

template <auto* kOurs, class... Args>
auto count_and_call(const char* call, Args... args) {
  static std::atomic<int> calls;
  count(call, calls);
  return call_real<kOurs>(call, args...);
}

std::atomic<int> sends;

// Where the rings of shared pipes are mapped. Nothing else asks for a fixed place for a shared
// file.
struct Mapping {
  std::atomic<std::uintptr_t> start;
  std::atomic<std::size_t> size;
};
std::array<Mapping, 1024> mappings;
std::atomic<std::size_t> mapped;

std::uintptr_t number(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

[[gnu::destructor]] void at_exit() {
  static std::atomic<int> calls;
  count("exit", calls);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" {

ssize_t send(int fd, const void* data, size_t size, int flags) {
  if (size > 1) count("send", sends);  // one byte only wakes a peer, if that happens to sleep
  return call_real<&send>("send", fd, data, size, flags);
}
void* mmap(void* at, size_t size, int protection, int flags, int fd, off_t offset) noexcept {
  if (flags == (MAP_SHARED | MAP_FIXED)) {
    Mapping& mapping = mappings[mapped++ % mappings.size()];
    mapping.start = number(at);
    mapping.size = size;
  }
  return call_real<&mmap>("mmap", at, size, protection, flags, fd, offset);
}
int munmap(void* at, size_t size) noexcept {
  for (Mapping& mapping : mappings) {
    if (mapping.start - number(at) < size) mapping.size = 0;
  }
  return call_real<&munmap>("munmap", at, size);
}
void* memcpy(void* to, const void* from, size_t size) noexcept {
  for (std::size_t i = 0; i < std::min(mapped.load(), mappings.size()); ++i) {
    if (number(to) - mappings[i].start < mappings[i].size) count("send", sends);
  }
  return std::memmove(to, from, size);
}
ssize_t pread(int fd, void* data, size_t size, off_t offset) {
  return count_and_call<&pread>("pread", fd, data, size, offset);
}
int connect(int fd, const sockaddr* address, socklen_t size) {
  return count_and_call<&connect>("connect", fd, address, size);
}
int rename(const char* from, const char* to) noexcept {
  return count_and_call<&rename>("rename", from, to);
}
int fsync(int fd) { return count_and_call<&fsync>("fsync", fd); }
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
