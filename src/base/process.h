#pragma once

// What /proc says about processes. The results are empty for one that is gone or hidden.

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

namespace treering {

struct ProcessStatus {
  pid_t id = 0;
  char state = 0;
  pid_t parent = 0;
  pid_t group = 0;
  pid_t session = 0;
  int terminal = 0;
};

ProcessStatus status_of(pid_t process);
std::vector<pid_t> all_processes();

// The process, its parent, and so on, up to but not including process 1.
std::vector<ProcessStatus> ancestry_of(pid_t process);

std::vector<std::string> command_line_of(pid_t process);

// The path of this process's executable.
std::filesystem::path own_path();

}  // namespace treering
