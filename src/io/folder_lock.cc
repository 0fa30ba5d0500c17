#include "io/folder_lock.h"

#include <fcntl.h>

#include <thread>

#include "base/hash.h"
#include "base/system.h"

namespace treering {
namespace {

constexpr std::uint64_t kPlaces = std::uint64_t{1} << 62;
constexpr std::uint64_t kLongestPauseMilliseconds = 100;

// A `length` of 0 reaches to the end.
struct flock bytes(decltype(flock::l_type) type, off_t start, off_t length) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length, .l_pid = 0};
}

bool is_locked(const Descriptor& folder, off_t start, off_t length) {
  struct flock found = bytes(F_WRLCK, start, length);
  return ::fcntl(folder.get(), F_OFD_GETLK, &found) == 0 && found.l_type != F_UNLCK;
}

}  // namespace

// Each owner takes a shared lock on a byte of its own, and then looks for locks on the others. Two
// that come at once may see each other, so both let go and try again after a random pause.
std::unique_ptr<FolderLock> FolderLock::take(const std::string& path, std::uint64_t owner,
                                             double seconds) {
  const auto place = static_cast<off_t>((owner % kPlaces) + 1);
  const struct flock own = bytes(F_RDLCK, place, 1);
  const Clock::time_point start = Clock::now();
  while (seconds_between(start) < seconds) {
    if (Descriptor folder(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
        ::fcntl(folder.get(), F_OFD_SETLK, &own) != 0 ||
        (!is_locked(folder, 0, place) && !is_locked(folder, place + 1, 0))) {
      return std::make_unique<FolderLock>(std::move(folder));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(random_id() % kLongestPauseMilliseconds));
  }
  return nullptr;
}

// Closing the descriptor is not enough, since a child that was forked meanwhile has a copy of it.
FolderLock::~FolderLock() {
  const struct flock all = bytes(F_UNLCK, 0, 0);
  if (::getpid() == process_) ::fcntl(folder_.get(), F_OFD_SETLK, &all);
}

}  // namespace treering
