#include "gpu_simulator/base/settings.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <sstream>
#include <string>
#include <utility>

#include "gpu_simulator/base/fault.h"

namespace gpu_simulator {
namespace {

std::string variable(const std::string& name) {
  const char* const value = std::getenv(("TREERING_SIMULATED_" + name).c_str());
  return value == nullptr ? "" : value;
}

[[noreturn]] void refuse(const std::string& name, const char* expected) {
  report(fmt::format("TREERING_SIMULATED_{} is '{}', not {}", name, variable(name), expected));
  std::abort();
}

std::optional<std::uint64_t> to_number(const std::string& text) {
  std::uint64_t value = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}

std::uint64_t number(const std::string& name, std::uint64_t otherwise) {
  if (variable(name).empty()) return otherwise;
  const auto value = to_number(variable(name));
  if (!value) refuse(name, "a whole number");
  return *value;
}

std::vector<std::uint64_t> numbers(const std::string& name) {
  std::vector<std::uint64_t> values;
  std::istringstream entries(variable(name));
  for (std::string entry; std::getline(entries, entry, ',');) {
    const auto value = to_number(entry);
    if (!value) refuse(name, "a list of whole numbers");
    values.push_back(*value);
  }
  return values;
}

int number_within(const std::string& name, int otherwise, int least, int most) {
  const std::uint64_t value = number(name, static_cast<std::uint64_t>(otherwise));
  if (std::cmp_less(value, least) || std::cmp_greater(value, most)) {
    refuse(name, fmt::format("from {} to {}", least, most).c_str());
  }
  return static_cast<int>(value);
}

Mishap mishap(const std::string& name) {
  if (variable(name) == "fail") return Mishap::kFail;
  if (variable(name) == "hang") return Mishap::kHang;
  if (!variable(name).empty()) refuse(name, "fail or hang");
  return Mishap::kNone;
}

DeadLinks dead_links(const std::string& name) {
  if (variable(name) == "trees") return DeadLinks::kOfTrees;
  if (variable(name) == "channels") return DeadLinks::kOfLaterChannels;
  if (!variable(name).empty()) refuse(name, "trees or channels");
  return DeadLinks::kNone;
}

// As in CUDA, the list ends before its first wrong entry, and a repeated entry hides every device.
std::vector<int> visible_gpus(std::uint64_t count) {
  std::vector<int> gpus;
  const char* const list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) {
    gpus.resize(count);
    std::iota(gpus.begin(), gpus.end(), 0);
    return gpus;
  }
  std::istringstream entries(list);
  for (std::string entry; std::getline(entries, entry, ',');) {
    const std::uint64_t gpu = to_number(entry).value_or(count);
    if (gpu >= count) break;
    if (std::ranges::count(gpus, static_cast<int>(gpu)) != 0) return {};
    gpus.push_back(static_cast<int>(gpu));
  }
  return gpus;
}

}  // namespace

Settings read_settings() {
  if (number("GPUS", 1) > 64) refuse("GPUS", "at most 64");
  return {.gpus = visible_gpus(number("GPUS", 1)),
          .seed = number("SEED", 0),
          .memory = number("MEMORY", std::uint64_t{4} << 30),
          .pinned_memory = number("PINNED_MEMORY", UINT64_MAX),
          .capability = number_within("CAPABILITY", 90, 10, 999),
          .multiprocessors = number_within("MULTIPROCESSORS", 4, 1, 256),
          .shared_memory = number_within("SHARED_MEMORY", 227 << 10, 48 << 10, 512 << 10),
          .driver = number("DRIVER", CUDART_VERSION),
          .newest_ptx = number("NEWEST_PTX", UINT64_MAX),
          .step_limit = number("STEP_LIMIT", 1'000'000'000),
          .failing_launch = number("FAIL_LAUNCH", 0),
          .fatal_collective = number("NCCL_KILL", 0),
          .kill_waits = number("NCCL_KILL_WAITS", 0) != 0,
          .flipped_collectives = numbers("NCCL_FLIP"),
          .flips_sent = number("NCCL_FLIP_SENT", 0) != 0,
          .nccl_version = number("NCCL_VERSION", 22809),
          .dead_links = dead_links("NCCL_DEAD_LINKS"),
          .nccl_setup = mishap("NCCL_SETUP"),
          .nccl_abort = mishap("NCCL_ABORT")};
}

}  // namespace gpu_simulator
