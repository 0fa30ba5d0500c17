#include "tracker/launch/memory_kills.h"

#include <optional>

#include "base/cgroups.h"
#include "base/memory.h"

namespace treering {
namespace {

// Workers inherit our cgroup. A large one needs many seconds to free its memory and exit.
constexpr double kCgroupSeconds = 30;
// The host's counter also covers a worker that was moved to another cgroup. But it counts the kills
// of other users too, so the death must follow at once.
constexpr double kHostSeconds = 2;

std::optional<std::uint64_t> kills_in(const std::string& path) {
  return kernel_counter(path, "oom_kill");
}

}  // namespace

MemoryKills::MemoryKills() {
  const std::vector<std::string> folders = Cgroups("memory").own_folders();
  for (std::size_t left = folders.size(); left > 0; --left) {
    const std::string& folder = folders[left - 1];
    if (watch(folder + "/memory.events", kCgroupSeconds) ||
        watch(folder + "/memory.oom_control", kCgroupSeconds)) {
      break;
    }
  }
  watch("/proc/vmstat", kHostSeconds);
}

bool MemoryKills::watch(const std::string& path, double window) {
  const std::optional<std::uint64_t> kills = kills_in(path);
  if (kills) counters_.push_back({.path = path, .window = window, .kills = *kills});
  return kills.has_value();
}

void MemoryKills::look() {
  for (Counter& counter : counters_) {
    if (seconds_between(counter.risen) > counter.window) counter.unexplained = 0;
    const std::uint64_t kills = kills_in(counter.path).value_or(0);
    if (kills <= counter.kills) continue;
    counter.unexplained += kills - counter.kills;
    counter.kills = kills;
    counter.risen = Clock::now();
  }
}

bool MemoryKills::explains_death() {
  look();
  bool explains = false;
  for (Counter& counter : counters_) {
    if (counter.unexplained == 0) continue;
    --counter.unexplained;
    explains = true;
  }
  return explains;
}

}  // namespace treering
