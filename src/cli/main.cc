#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "base/log.h"
#include "cli/commands.h"
#include "train/stop_signals.h"

namespace treering {
namespace {

// If a standard stream is closed, the next socket or pipe would take its place.
void fill_standard_streams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
}

int run(Words words) {
  fill_standard_streams();
  ::prctl(PR_SET_NAME, "treering");  // a worker that was started as /proc/self/exe would be "exe"
  exit_on_stop_signals();
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));  // exceeding `ulimit -f` only fails the write
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));  // a job must outlive the reader of its log
  return run_command(std::move(words));
}

}  // namespace
}  // namespace treering

int main(int argc, char** argv) {
  try {
    return treering::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    const treering::Failure failure = treering::describe(error, treering::command_terms);
    treering::log_error(failure.message);
    return failure.status;
  }
}
