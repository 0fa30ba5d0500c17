#pragma once

// Files for what does not fit in memory. They have no name, so nothing is left of them however the
// process ends. They are read with `pread` and never mapped, so their pages are not resident, and a
// failing disk is an error and not a SIGBUS.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "base/error.h"
#include "io/file.h"

namespace treering {

// A scratch file could not be created or written.
class NoRoom final : public Error {
 public:
  using Error::Error;
};

// One thread at a time may append, and any number may read. Offsets are in bytes.
class ScratchFile {
 public:
  // How errors name the contents, and the setting that chooses the folder.
  struct Purpose {
    const char* contents;
    const char* setting;
  };

  ScratchFile(std::string folder, Purpose purpose);

  std::uint64_t size() const { return size_; }
  void append(std::span<const std::byte> bytes);
  // Returns false if the disk refused the bytes.
  bool overwrite(std::uint64_t place, std::span<const std::byte> bytes);

  void read(std::uint64_t place, std::span<std::byte> bytes) const;
  // Has the kernel start to read these bytes into its cache, and does not wait for them.
  void read_ahead(std::uint64_t place, std::size_t bytes) const;

  [[noreturn]] void fail_to_read(const std::string& cause) const;

 private:
  [[noreturn]] void fail_to_write(int code) const;

  std::string folder_;
  Purpose purpose_;
  Descriptor fd_;
  std::uint64_t size_ = 0;
};

}  // namespace treering
