#include "base/cores.h"

#include <sched.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <optional>

#include "base/cgroups.h"
#include "base/system.h"
#include "base/text.h"

namespace treering {
namespace {

constexpr std::size_t kMostProcessors = 1 << 14;
constexpr std::size_t kMostQuotas = 16;
constexpr double kRounding = 1e-6;  // so that six shares of 1/6 add up to a whole core

std::vector<std::uint64_t> affinity() {
  std::vector<std::uint64_t> words(kMostProcessors / 64);
  if (::sched_getaffinity(0, kMostProcessors / 8, reinterpret_cast<cpu_set_t*>(words.data())) != 0)
    return {1};
  while (!words.empty() && words.back() == 0) words.pop_back();
  return words;
}

bool allows(const CoreLimits& limits, std::size_t processor) {
  const std::size_t word = processor / 64;
  return word < limits.affinity.size() && ((limits.affinity[word] >> (processor % 64)) & 1) != 0;
}

bool is_under(const std::vector<CpuQuota>& quotas, const CpuQuota& quota) {
  return std::ranges::any_of(quotas, [&](const CpuQuota& other) {
    return other.device == quota.device && other.inode == quota.inode;
  });
}

// The CPU quota in cores of the cgroup (v1 or v2) at `root`, if it has one.
std::optional<double> cgroup_quota(const std::string& root) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(root + "/cpu.max") >> quota >> period)) {
    std::ifstream(root + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(root + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return quota / period;
}

std::vector<CpuQuota> quotas() {
  static const Cgroups cgroups("cpu");
  std::vector<CpuQuota> found;
  for (const std::string& folder : cgroups.own_folders()) {
    const std::optional<double> cores = cgroup_quota(folder);
    struct stat status{};
    if (!cores || ::stat(folder.c_str(), &status) != 0) continue;
    const CpuQuota quota{status.st_dev, status.st_ino, *cores};
    if (!is_under(found, quota) && found.size() < kMostQuotas) found.push_back(quota);
  }
  return found;
}

// joblib, Ray and schedulers set this for their workers. In a list, the first number is for the
// outermost loops. OpenMP ignores a value that is not a positive number, and so do we.
std::optional<std::size_t> openmp_threads() {
  const std::string list = environment_variable("OMP_NUM_THREADS").value_or("");
  const auto first = parse_as<std::size_t>(trim(std::string_view(list).substr(0, list.find(','))));
  return first == 0U ? std::nullopt : first;
}

}  // namespace

CoreLimits own_core_limits() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return {boot.empty() ? host_name() : boot, affinity(), quotas()};
}

double share_of_cores(const CoreLimits& own, std::span<const CoreLimits* const> everyone) {
  std::vector<const CoreLimits*> here;
  std::ranges::copy_if(everyone, std::back_inserter(here),
                       [&](const CoreLimits* other) { return other->kernel == own.kernel; });
  const auto users = [&](const auto& uses) {
    return static_cast<double>(std::ranges::count_if(here, uses));
  };
  double share = 0;
  for (std::size_t processor = 0; processor < own.affinity.size() * 64; ++processor) {
    if (!allows(own, processor)) continue;
    share += 1 / users([&](const CoreLimits* other) { return allows(*other, processor); });
  }
  for (const CpuQuota& quota : own.quotas) {
    const auto under_it = [&](const CoreLimits* other) { return is_under(other->quotas, quota); };
    share = std::min(share, quota.cores / users(under_it));
  }
  return share + kRounding;
}

void move_to_another_core() {
  cpu_set_t allowed;
  const int here = ::sched_getcpu();
  if (here < 0 || ::sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(static_cast<std::size_t>(here), &others);
  if (::sched_setaffinity(0, sizeof(others), &others) == 0)
    ::sched_setaffinity(0, sizeof(allowed), &allowed);
}

std::size_t threads_within(double cores) { return static_cast<std::size_t>(std::max(1.0, cores)); }

std::size_t usable_cores() {
  const CoreLimits own{.affinity = affinity(), .quotas = quotas()};
  const std::size_t cores = threads_within(share_of_cores(own, std::array{&own}));
  return std::min(cores, openmp_threads().value_or(cores));
}

}  // namespace treering
