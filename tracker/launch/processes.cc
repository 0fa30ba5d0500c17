#include "tracker/launch/processes.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/system.h"
#include "base/text.h"

namespace treering {
namespace {

struct Pipe {
  Descriptor read;
  Descriptor write;

  Pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot create a pipe: {}", system_message());
    read = Descriptor(ends[0]);
    write = Descriptor(ends[1]);
  }
};

template <class T>
void write_value(int fd, T value) {
  write_all(fd, {reinterpret_cast<const char*>(&value), sizeof(value)});
}

template <class T>
bool read_value(int fd, T& value) {
  return TEMP_FAILURE_RETRY(::read(fd, &value, sizeof(value))) == sizeof(value);
}

// Returns 0 in the child. All signals stay blocked there, so that none runs the parent's handlers.
pid_t fork_with_signals_blocked() {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t pid = ::fork();
  if (pid == 0) return 0;
  const int cause = errno;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (pid < 0) fail("cannot start a process: {}", system_message(cause));
  return pid;
}

// Reads process group ids from the pipe: a positive one adds a group, and a negative one removes
// it. When the pipe closes, it kills the groups that remain.
[[noreturn]] void run_watchdog(int from_parent) {
  ::setsid();
  ::prctl(PR_SET_NAME, "treering-guard");
  ::close(STDOUT_FILENO);
  ::close(STDERR_FILENO);
  std::set<pid_t> groups;
  for (pid_t group = 0; read_value(from_parent, group);) {
    if (group > 0) groups.insert(group);
    if (group < 0) groups.erase(-group);
  }
  for (const pid_t group : groups) ::kill(-group, SIGKILL);
  ::_exit(0);
}

std::vector<std::string> environment_with(const Environment& variables) {
  std::vector<std::string> entries;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!variables.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

void restore_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGQUIT, SIGCHLD, SIGPIPE, SIGXFSZ}) {
    static_cast<void>(std::signal(number, SIG_DFL));
  }
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

}  // namespace

ChildProcesses::ChildProcesses() {
  Pipe pipe;
  watchdog_ = fork_with_signals_blocked();
  if (watchdog_ == 0) {
    pipe.write = {};
    run_watchdog(pipe.read.get());
  }
  to_watchdog_ = std::move(pipe.write);
}

ChildProcesses::~ChildProcesses() {
  while (!children_.empty()) collect(*children_.begin());
  const auto has_time = [this](pid_t child) {
    return seconds_between(killed_.at(child)) < kKillTimeoutSeconds;
  };
  while (!reap() && std::ranges::any_of(dying_, has_time))
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  for (const pid_t child : dying_)
    log_notice(fmt::format("process {} outlasts SIGKILL, and is still on {}", child, host_name()));
  to_watchdog_ = {};
  TEMP_FAILURE_RETRY(::waitpid(watchdog_, nullptr, 0));
}

ChildProcesses::Child ChildProcesses::start(Program program, const Environment& variables,
                                            bool with_input) {
  std::vector<std::string> environment = environment_with(variables);
  const std::vector<char*> argv = pointers_to(program.words);
  std::vector<char*> envp = pointers_to(environment);
  Pipe input;
  Pipe output;
  Pipe errors;
  Pipe exec_error;  // carries errno if exec fails, and closes with no data otherwise
  const pid_t pid = fork_with_signals_blocked();
  if (pid == 0) {
    // In a new session, the child does not get the terminal's Ctrl-C. Only the launcher does.
    ::setsid();
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    // The child registers itself with the watchdog, so it is covered even if the parent dies now.
    write_value(to_watchdog_.get(), ::getpid());
    ::dup2(with_input ? input.read.get() : ::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    ::dup2(output.write.get(), STDOUT_FILENO);
    ::dup2(errors.write.get(), STDERR_FILENO);
    restore_signals();
    environ = envp.data();  // so that execvp searches the child's PATH
    if (program.folder.empty() || ::chdir(program.folder.c_str()) == 0) {
      ::execvp(program.file.c_str(), argv.data());
    }
    write_value(exec_error.write.get(), errno);
    ::_exit(kExitFailed);
  }
  children_.insert(pid);
  exec_error.write = {};
  if (int cause = 0; read_value(exec_error.read.get(), cause)) {
    collect(pid);
    refuse("cannot run {}: {}\n  next: check the command's name, its path and its permissions",
           quote(program.file), system_message(cause));
  }
  return {pid, with_input ? std::move(input.write) : Descriptor(), std::move(output.read),
          std::move(errors.read)};
}

void ChildProcesses::signal(pid_t child, int number) {
  if (!children_.contains(child)) return;
  ::kill(-child, number);
  if (number == SIGKILL) killed_.try_emplace(child, Clock::now());
}

std::optional<ChildProcesses::Exit> ChildProcesses::exit_of(pid_t child) {
  siginfo_t info{};
  // The child stays a zombie, so that the kernel cannot reuse its process group id.
  ::waitid(P_PID, static_cast<id_t>(child), &info, WEXITED | WNOHANG | WNOWAIT);
  if (info.si_pid == 0) return std::nullopt;
  return info.si_code == CLD_EXITED ? Exit{info.si_status, 0} : Exit{0, info.si_status};
}

// This reads /proc, because kill(group, 0) would count zombies too.
std::set<pid_t> ChildProcesses::running_groups() const {
  std::set<pid_t> groups;
  for (const pid_t process : all_processes()) {
    const pid_t group = ::getpgid(process);
    if (children_.contains(group) && status_of(process).state != 'Z') groups.insert(group);
  }
  return groups;
}

void ChildProcesses::collect(pid_t child) {
  signal(child, SIGKILL);
  write_value(to_watchdog_.get(), -child);
  children_.erase(child);
  dying_.insert(child);
  reap();
}

bool ChildProcesses::reap() {
  std::erase_if(dying_, [this](pid_t child) {
    return ::waitpid(child, nullptr, WNOHANG) != 0 && killed_.erase(child) > 0;
  });
  return dying_.empty();
}

std::vector<int> stop_signals() {
  std::vector<int> signals = {SIGINT, SIGTERM, SIGQUIT};
  struct sigaction hangup{};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) signals.push_back(SIGHUP);
  return signals;
}

}  // namespace treering
