#include "base/memory_budget.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/memory.h"
#include "base/range.h"
#include "base/system.h"
#include "base/text.h"

namespace treering {
namespace {

constexpr std::uint64_t kMebibyte = 1U << 20;
// Reading the cgroups' files would slow small trainings down, so this much is taken for granted.
constexpr std::uint64_t kAlwaysSpare = 16 * kMebibyte;

}  // namespace

MemoryBudget::MemoryBudget(std::uint64_t limit, std::string folder, Neighbours neighbours)
    : folder_(std::move(folder)) {
  if (names_folder() && ::access((folder_ + '/').c_str(), W_OK | X_OK) != 0) {
    refuse("cannot use {} as scratch_dir: {}\n  next: create the folder, or name another",
           quote(folder_), system_message());
  }
  if (limit > 0) limit_ = limit;
  if (limit_ || neighbours.count <= 1) return;
  const HostMemory host = host_memory();
  share_ = neighbours.have_their_rows ? host.total / neighbours.count
                                      : resident_memory() + host.spare / neighbours.count;
}

MemoryBudget MemoryBudget::shared_by(std::size_t trainings) const {
  MemoryBudget part = *this;
  part.trainings_ = trainings;
  return part;
}

std::uint64_t MemoryBudget::room_for(std::uint64_t wanted) const {
  if (!limit_ && wanted <= kAlwaysSpare) return wanted;
  const auto room = [this] {
    const std::uint64_t own =
        left_of(limit_.value_or(share_.value_or(UINT64_MAX)), resident_memory());
    return (limit_ ? own : std::min(own, spare_memory())) / trainings_;
  };
  if (room() >= wanted) return wanted;
  return_freed_memory();
  return std::min(wanted, room());
}

void MemoryBudget::require(std::uint64_t needed, std::uint64_t certain, std::uint64_t rows) const {
  if (has_room_for(limit_ ? needed : certain)) return;
  // The margin is for the next run, in which the process will not have quite the same size.
  const std::uint64_t total = resident_memory() + needed * trainings_;
  const std::string amount = size_of(total + total / 8);
  if (limit_) {
    refuse(
        "memory_limit is {}, but this worker needs {} for its {}, even with the bins on disk\n  "
        "next: raise memory_limit to {} or more, or use more workers",
        size_of(*limit_), amount, count_of(rows, "row"), amount);
  }
  const HostMemory host = host_memory();
  if (resident_memory() + certain <= host.total + host.swap) return;
  refuse(
      "the host or container has {} of memory, but this worker needs {} for its {}, even with the "
      "bins on disk\n  next: give it more memory, or spread the rows over more machines",
      size_of(host.total), amount, count_of(rows, "row"));
}

std::string MemoryBudget::folder() const {
  if (names_folder()) return folder_;
  if (auto named = environment_variable("TMPDIR")) return *named;
  const bool prefers_disk =
      is_in_memory("/tmp") && !is_in_memory("/var/tmp") && ::access("/var/tmp", W_OK) == 0;
  return prefers_disk ? "/var/tmp" : "/tmp";
}

bool is_in_memory(const std::string& folder) {
  struct statfs system{};
  return ::statfs(folder.c_str(), &system) == 0 &&
         (system.f_type == TMPFS_MAGIC || std::cmp_equal(system.f_type, RAMFS_MAGIC));
}

std::string size_of(std::uint64_t bytes) {
  if (bytes < 1024) return count_of(bytes, "byte");
  if (bytes < kMebibyte) return fmt::format("{}K", divide_up(bytes, 1024));
  const std::uint64_t mebibytes = divide_up(bytes, kMebibyte);
  if (mebibytes < 1024) return fmt::format("{}M", mebibytes);
  return fmt::format("{}G", static_cast<double>(divide_up(10 * mebibytes, 1024)) / 10);
}

}  // namespace treering
