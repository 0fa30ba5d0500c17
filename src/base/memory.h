#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace treering {

// Returns the number after `name` in one of the kernel's files of names and numbers.
std::optional<std::uint64_t> kernel_counter(const std::string& path, const std::string& name);

// The bytes that this process could still take, within its host, its cgroups and `ulimit -v`.
std::uint64_t spare_memory();

// Gives the system back the pages that malloc holds but does not use. It takes milliseconds.
void return_freed_memory();

}  // namespace treering
