// The part of io/file.h that saves an output elsewhere.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <deque>
#include <filesystem>
#include <functional>
#include <mutex>
#include <vector>

#include "base/error.h"
#include "base/system.h"
#include "io/file.h"

namespace treering {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLongestExtension = 12;
constexpr std::size_t kMostCopies = 16;

// Whether `file` is our own earlier copy, so that repeated tries to save one model leave only one.
bool holds(const fs::path& file, std::string_view bytes) {
  struct stat status{};
  return ::lstat(file.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         status.st_uid == ::geteuid() && std::cmp_equal(status.st_size, bytes.size());
}

// A program that goes on after each failure, as one that saves every round, must not fill the disk.
void remove_oldest_copy_after(const fs::path& file) {
  static std::mutex mutex;
  static std::deque<fs::path> copies;
  static pid_t maker = 0;
  const std::scoped_lock lock(mutex);
  // A forked child leaves its parent's copies alone.
  if (std::exchange(maker, ::getpid()) != ::getpid()) copies.clear();
  std::erase(copies, file);
  copies.push_back(file);
  if (copies.size() <= kMostCopies) return;
  ::unlink(copies.front().c_str());
  copies.pop_front();
}

// Only the owner may read it, since the folder may be everybody's.
bool create(const fs::path& file, std::string_view bytes) {
  const Descriptor fd(::open(file.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600));
  if (!fd) return false;
  if (write_all(fd.get(), bytes) && flush_to_disk(fd.get())) return true;
  ::unlink(file.c_str());
  return false;
}

}  // namespace

void rescue(std::string_view what, std::string_view bytes, const std::string& path,
            const std::exception& cause, const std::string& folder) {
  const std::string name =
      fmt::format("treering-rescued-{:016x}{}", std::hash<std::string_view>{}(bytes),
                  fs::path(path).extension().string().substr(0, kLongestExtension));
  const std::vector<std::string> folders = {folder,     environment_variable("TMPDIR").value_or(""),
                                            "/var/tmp", environment_variable("HOME").value_or(""),
                                            "/tmp",     "/dev/shm"};
  Failure failure = describe(cause);
  for (const std::string& place : folders) {
    std::error_code missing;
    const fs::path file = fs::canonical(place, missing) / name;
    if (missing || !(holds(file, bytes) || create(file, bytes))) continue;
    remove_oldest_copy_after(file);
    failure.message += fmt::format("\n  next: {} is kept as {} on {}; move it from there", what,
                                   file.string(), host_name());
    failure.raise();
  }
  failure.message +=
      fmt::format("\n  no temporary folder could take {} either, nor the home folder", what);
  failure.raise();
}

}  // namespace treering
