// Preloaded into a command, this takes away the calls that a mounted object store lacks: files with
// no name, renaming, reserving space and fsync.

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>

namespace {

int fail_with(int code) {
  errno = code;
  return -1;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,cert-dcl50-cpp,modernize-avoid-variadic-functions):
// these are glibc's.
extern "C" {

int open(const char* path, int flags, ...) {
  if ((flags & O_TMPFILE) == O_TMPFILE) return fail_with(EOPNOTSUPP);
  std::va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return static_cast<int>(::syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}
int rename(const char* /*from*/, const char* /*to*/) noexcept { return fail_with(ENOSYS); }
int posix_fallocate(int /*fd*/, off_t /*offset*/, off_t /*size*/) { return EOPNOTSUPP; }
int fsync(int /*fd*/) { return fail_with(EINVAL); }
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,cert-dcl50-cpp,modernize-avoid-variadic-functions)
