#include "base/system.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <thread>

namespace treering {

std::string_view version() { return TREERING_VERSION; }

std::string host_name() {
  std::array<char, 256> name{};
  return ::gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "localhost";
}

std::optional<std::string> environment_variable(const char* name) {
  const char* const value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<double> cgroup_quota(const std::string& root) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(root + "/cpu.max") >> quota >> period)) {
    std::ifstream(root + "/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream(root + "/cpu/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return quota / period;
}

std::size_t usable_cores() {
  cpu_set_t allowed;
  double cores = ::sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                     ? static_cast<double>(CPU_COUNT(&allowed))
                     : std::thread::hardware_concurrency();
  cores = std::min(cores, cgroup_quota("/sys/fs/cgroup").value_or(cores));
  return static_cast<std::size_t>(std::max(1.0, std::floor(cores)));
}

}  // namespace treering
