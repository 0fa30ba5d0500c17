#include "base/process.h"

#include <fmt/core.h>

#include <fstream>
#include <sstream>

#include "base/text.h"

namespace treering {

ProcessStatus status_of(pid_t process) {
  std::string text;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", process)), text, '\0');
  ProcessStatus status{process};
  // The fields follow the process's name, which may itself contain brackets.
  std::istringstream(text.substr(text.rfind(')') + 1)) >> status.state >> status.parent >>
      status.group >> status.session >> status.terminal;
  return status;
}

std::vector<pid_t> all_processes() {
  std::vector<pid_t> found;
  std::error_code error;
  for (std::filesystem::directory_iterator at("/proc", error), end; !error && at != end;
       at.increment(error)) {
    if (const auto id = parse_as<pid_t>(at->path().filename().native())) found.push_back(*id);
  }
  return found;
}

std::vector<ProcessStatus> ancestry_of(pid_t process) {
  constexpr std::size_t kMostAncestors = 256;
  std::vector<ProcessStatus> line = {status_of(process)};
  while (line.size() < kMostAncestors && line.back().parent > 1)
    line.push_back(status_of(line.back().parent));
  return line;
}

std::vector<std::string> command_line_of(pid_t process) {
  std::vector<std::string> words;
  std::ifstream file(fmt::format("/proc/{}/cmdline", process));
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  return words;
}

std::filesystem::path own_path() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

}  // namespace treering
