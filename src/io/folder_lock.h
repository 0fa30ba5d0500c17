#pragma once

#include <unistd.h>

#include <cstdint>
#include <memory>
#include <string>

#include "io/file.h"

namespace treering {

// A lock on a folder that any number of processes may hold, as long as they name the same owner. It
// ends with them, and leaves nothing in the folder. A file system without locks lets everybody have
// it, and one that hosts share may know only of this host's holders.
class FolderLock {
 public:
  // Returns null if another owner holds the lock for all of `seconds`.
  static std::unique_ptr<FolderLock> take(const std::string& path, std::uint64_t owner,
                                          double seconds);

  explicit FolderLock(Descriptor folder) : folder_(std::move(folder)) {}
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  Descriptor folder_;
  pid_t process_ = ::getpid();
};

}  // namespace treering
