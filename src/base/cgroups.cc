#include "base/cgroups.h"

#include <array>
#include <charconv>
#include <filesystem>
#include <fstream>

#include "base/text.h"

namespace treering {
namespace {

namespace fs = std::filesystem;

// The kernel writes a space or a backslash as \ and three octal digits.
std::string unescaped(std::string path) {
  for (std::size_t at = 0; at + 3 < path.size(); ++at) {
    unsigned char code = 0;
    if (path[at] != '\\') continue;
    std::from_chars(&path[at + 1], &path[at + 4], code, 8);
    path.replace(at, 4, 1, static_cast<char>(code));
  }
  return path;
}

}  // namespace

Cgroups::Cgroups(std::string controller)
    : controller_(std::move(controller)),
      // Some sandboxes list no mounts, or show these places through another file system.
      mounts_{{true, "/", "/sys/fs/cgroup"}, {false, "/", "/sys/fs/cgroup/" + controller_}} {
  std::ifstream table("/proc/self/mountinfo");
  for (std::string line; std::getline(table, line);) {
    const std::vector<std::string> words = split(line, ' ');
    if (words.size() < 10) continue;
    const std::string& type = words[words.size() - 3];
    if (type == "cgroup2" || (type == "cgroup" && is_listed_in(words.back()))) {
      mounts_.push_back({type == "cgroup2", unescaped(words[3]), unescaped(words[4])});
    }
  }
}

bool Cgroups::is_listed_in(const std::string& controllers) const {
  return ("," + controllers + ",").find("," + controller_ + ",") != std::string::npos;
}

std::string Cgroups::own_cgroup(bool unified) const {
  std::ifstream table("/proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(table, number, ':') && std::getline(table, controllers, ':') &&
         std::getline(table, path)) {
    if (unified ? number == "0" : is_listed_in(controllers)) return path;
  }
  return "/";
}

std::vector<std::string> Cgroups::own_folders() const {
  std::vector<std::string> folders;
  const std::array<fs::path, 2> own = {own_cgroup(false), own_cgroup(true)};
  for (const Mount& mount : mounts_) {
    const fs::path below = own.at(mount.unified ? 1 : 0).lexically_relative(mount.cgroup);
    if (below.empty() || *below.begin() == "..") continue;  // this mount lacks our cgroup
    fs::path folder = mount.folder;
    folders.push_back(folder);
    for (const fs::path& name : below) folders.push_back(folder /= name);
  }
  return folders;
}

}  // namespace treering
