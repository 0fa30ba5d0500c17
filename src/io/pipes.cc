#include "io/pipes.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/system.h"

namespace treering {
namespace {

Descriptor open_pipe(const std::string& path) {
  // Without O_NONBLOCK, opening a FIFO would wait where it cannot be interrupted.
  Descriptor fd(path == "-" || path == "/dev/stdin"
                    ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                    : ::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!fd) refuse("cannot open {}: {}", path, system_message());
  if (::isatty(fd.get()) != 0) refuse("{} is a terminal; pipe the rows in, or name a file", path);
  return fd;
}

}  // namespace

bool is_pipe(const std::string& path) {
  std::error_code ignored;
  return path == "-" || path == "/dev/stdin" || path.starts_with("/dev/fd/") ||
         path.starts_with("/proc/self/fd/") || std::filesystem::is_fifo(path, ignored);
}

Descriptor copy_pipe(const std::string& path) {
  const Descriptor pipe = open_pipe(path);
  const std::string folder = scratch_folder();
  const auto fail_to_write = [&] {
    fail("cannot copy the pipe {} to {}: {}\n  next: set TMPDIR to a folder with room for it", path,
         folder, system_message());
  };
  Descriptor copy = nameless_file(folder);
  if (!copy) fail_to_write();
  std::string block(1U << 16, '\0');
  while (true) {
    check_interrupt();
    pollfd readable{pipe.get(), POLLIN, 0};
    if (::poll(&readable, 1, static_cast<int>(1000 * kInterruptSeconds)) <= 0) continue;
    const ssize_t got = ::read(pipe.get(), block.data(), block.size());
    if (got == 0) return copy;
    if (got > 0) {
      if (!write_all(copy.get(), {block.data(), static_cast<std::size_t>(got)})) fail_to_write();
    } else if (errno != EINTR && errno != EAGAIN) {
      refuse("cannot read {}: {}", path, system_message());
    }
  }
}

}  // namespace treering
