#pragma once

#include <optional>
#include <string>

#include "net/messages.h"

namespace treering {

// The file in which task 0 publishes its tracker's address to the other tasks of a scheduler's job.
// It is in the user's configuration folder, so the tasks must share a home folder.
class AddressFile {
 public:
  explicit AddressFile(const std::string& job);

  const std::string& path() const { return path_; }

  // Also removes the stale files of jobs that were killed.
  void write(const Address& address) const;
  std::optional<Address> read() const;
  void remove() const;

 private:
  std::string path_;
};

}  // namespace treering
