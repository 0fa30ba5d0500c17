#include "base/memory.h"

#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "base/cgroups.h"

namespace treering {
namespace {

constexpr std::uint64_t kKibibyte = 1024;

// Returns nothing for a file that is missing, or that says "max".
std::optional<std::uint64_t> number_in(const std::string& path) {
  std::uint64_t number = 0;
  return std::ifstream(path) >> number ? std::optional(number) : std::nullopt;
}

std::uint64_t left_of(std::uint64_t limit, std::uint64_t used) {
  return limit - std::min(limit, used);
}

}  // namespace

std::optional<std::uint64_t> kernel_counter(const std::string& path, const std::string& name) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::string word;
    std::uint64_t count = 0;
    if (std::istringstream(line) >> word >> count && word == name) return count;
  }
  return std::nullopt;
}

void return_freed_memory() { ::malloc_trim(0); }

std::uint64_t spare_memory() {
  std::uint64_t spare = kernel_counter("/proc/meminfo", "MemAvailable:").value_or(0) * kKibibyte;
  for (const std::string& folder : Cgroups("memory").own_folders()) {
    const auto keep_within = [&](const char* limit, const char* usage, const char* cache) {
      // The kernel drops inactive page cache before it kills anything.
      const std::uint64_t used =
          left_of(number_in(folder + usage).value_or(0),
                  kernel_counter(folder + "/memory.stat", cache).value_or(0));
      spare = std::min(spare, left_of(number_in(folder + limit).value_or(UINT64_MAX), used));
    };
    keep_within("/memory.max", "/memory.current", "inactive_file");
    keep_within("/memory.limit_in_bytes", "/memory.usage_in_bytes", "total_inactive_file");
  }
  rlimit addresses{RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(RLIMIT_AS, &addresses);
  const std::uint64_t mapped =
      kernel_counter("/proc/self/status", "VmSize:").value_or(0) * kKibibyte;
  return std::min(spare, left_of(addresses.rlim_cur, mapped));
}

}  // namespace treering
