#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

namespace treering {

// Returns the number after `name` in one of the kernel's files of names and numbers.
std::optional<std::uint64_t> kernel_counter(const std::string& path, const std::string& name);

inline std::uint64_t left_of(std::uint64_t limit, std::uint64_t used) {
  return limit - std::min(limit, used);
}

// The host's memory, in bytes, within this process's cgroups. The kernel's cache counts as spare.
struct HostMemory {
  std::uint64_t total = 0;
  std::uint64_t spare = 0;
  std::uint64_t swap = 0;
};
HostMemory host_memory();

// This process's resident set, in bytes.
std::uint64_t resident_memory();

// The bytes that this process could still take, within its host, its cgroups and `ulimit -v`.
std::uint64_t spare_memory();

// Gives the system back the pages that malloc holds but does not use. It takes milliseconds.
void return_freed_memory();

}  // namespace treering
