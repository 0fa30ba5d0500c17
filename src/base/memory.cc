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

// Returns the bytes of a size that the kernel gives in KiB.
std::uint64_t kernel_size(const std::string& path, const std::string& name,
                          std::uint64_t otherwise = 0) {
  const std::optional<std::uint64_t> size = kernel_counter(path, name);
  return size ? *size * kKibibyte : otherwise;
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

HostMemory host_memory() {
  constexpr std::uint64_t kUnknown = std::uint64_t{1} << 60;
  const std::string host = "/proc/meminfo";
  HostMemory memory{kernel_size(host, "MemTotal:", kUnknown),
                    kernel_size(host, "MemAvailable:", kUnknown), kernel_size(host, "SwapTotal:")};
  for (const std::string& folder : Cgroups("memory").own_folders()) {
    const auto keep_within = [&](const char* limit, const char* usage, const std::string& prefix) {
      const std::uint64_t most = number_in(folder + limit).value_or(kUnknown);
      if (most >= kUnknown) return;
      // The kernel drops its cache of files before it kills anything.
      std::uint64_t used = number_in(folder + usage).value_or(0);
      for (const char* cache : {"inactive_file", "active_file"})
        used = left_of(used, kernel_counter(folder + "/memory.stat", prefix + cache).value_or(0));
      memory.total = std::min(memory.total, most);
      memory.spare = std::min(memory.spare, left_of(most, used));
    };
    keep_within("/memory.max", "/memory.current", "");
    keep_within("/memory.limit_in_bytes", "/memory.usage_in_bytes", "total_");
  }
  return memory;
}

std::uint64_t resident_memory() { return kernel_size("/proc/self/status", "VmRSS:"); }

std::uint64_t spare_memory() {
  rlimit addresses{RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(RLIMIT_AS, &addresses);
  return std::min(host_memory().spare,
                  left_of(addresses.rlim_cur, kernel_size("/proc/self/status", "VmSize:")));
}

}  // namespace treering
