#include "io/spool.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <optional>

#include "base/memory_budget.h"
#include "io/file.h"

namespace treering {

// A spool only saves time, so it leaves half of the disk's free space to files that are needed. It
// does without a file system that lives in memory.
class Spool::File {
 public:
  static std::shared_ptr<File> shared(const std::string& folder) {
    static std::mutex mutex;
    static std::weak_ptr<File> current;
    const std::scoped_lock lock(mutex);
    std::shared_ptr<File> file = current.lock();
    if (!file || !file->is_own() || file->folder_ != folder)
      current = file = std::make_shared<File>(folder);
    return file;
  }

  explicit File(const std::string& folder)
      : folder_(folder),
        fd_(is_in_memory(folder) ? Descriptor() : nameless_file(folder)),
        reserve_(free_bytes() / 2) {
    // Writing past this limit would raise SIGXFSZ.
    if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0) longest_ = limit.rlim_cur;
  }

  std::optional<Extent> add(std::string_view bytes) {
    if (!is_own() || free_bytes() < reserve_ + bytes.size()) return std::nullopt;
    const std::uint64_t place = end_.fetch_add(bytes.size());
    if (place + bytes.size() > longest_ ||
        ::pwrite(fd_.get(), bytes.data(), bytes.size(), static_cast<off_t>(place)) !=
            static_cast<ssize_t>(bytes.size()))
      return std::nullopt;
    return Extent{fd_.get(), place, bytes.size()};
  }

  void release(const Extent& extent) const {
    if (!is_own()) return;
    ::fallocate(fd_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                static_cast<off_t>(extent.place), static_cast<off_t>(extent.size));
  }

 private:
  // A forked child may read its parent's file, but must not change it.
  bool is_own() const { return process_ == ::getpid(); }

  std::uint64_t free_bytes() const {
    struct statfs disk{};
    if (::fstatfs(fd_.get(), &disk) != 0) return 0;
    return disk.f_bavail * static_cast<std::uint64_t>(disk.f_bsize);
  }

  std::string folder_;
  Descriptor fd_;
  std::uint64_t reserve_;
  std::uint64_t longest_ = RLIM_INFINITY;
  std::atomic<std::uint64_t> end_ = 0;
  pid_t process_ = ::getpid();
};

Spool::~Spool() {
  for (const auto& [offset, extent] : extents_) file_->release(extent);
}

bool Spool::keep(std::uint64_t offset, std::string_view piece) {
  if (find(offset).size > 0) return true;
  if (!file_) file_ = File::shared(folder_);
  const std::optional<Extent> added = file_->add(piece);
  if (!added) return false;
  if (const auto after = extents_.upper_bound(offset); after != extents_.begin()) {
    auto& [start, before] = *std::prev(after);
    if (start + before.size == offset && before.place + before.size == added->place) {
      before.size += added->size;
      return true;
    }
  }
  extents_[offset] = *added;
  return true;
}

Spool::Extent Spool::find(std::uint64_t offset) const {
  const auto after = extents_.upper_bound(offset);
  if (after == extents_.begin()) return {};
  const auto& [start, extent] = *std::prev(after);
  const std::uint64_t skipped = offset - start;
  if (skipped >= extent.size) return {};
  return {extent.fd, extent.place + skipped, extent.size - skipped};
}

}  // namespace treering
