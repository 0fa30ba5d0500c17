#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace treering {

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// Raises the limit on open descriptors to `wanted`, or as far as it may. Returns the limit.
std::size_t allow_descriptors(std::size_t wanted);

// False, with errno set, if not all of it was written.
bool write_all(int fd, std::string_view text);

// Fills `out`, unless the file ends first. Returns the bytes read, or nothing with errno set.
std::optional<std::size_t> read_at(int fd, std::uint64_t offset, std::span<char> out);

// A file in `folder` that goes with its descriptor. Empty, with errno set, if none can be made.
Descriptor nameless_file(const std::string& folder);

class InputFile {
 public:
  explicit InputFile(std::string path);

  // Fills `out`, unless the file ends first. Returns the bytes read.
  std::size_t read_at(std::uint64_t offset, std::span<char> out) const;

 private:
  std::string path_;
  Descriptor fd_;
};

std::string read_file(const std::string& path, std::uint64_t max_bytes);

// A file that appears under its name whole or not at all. Until `commit`, an older file of that
// name is untouched. Devices and pipes, which cannot be replaced, are written in place.
class AtomicFile {
 public:
  explicit AtomicFile(const std::string& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view text);
  void commit();

 private:
  [[noreturn]] void fail_to_write() const;

  std::string path_;
  std::string temporary_;  // empty when writing in place
  bool named_ = false;     // whether `temporary_` exists
  Descriptor fd_;
};

// Whole or not at all.
void write_file(const std::string& path, std::string_view text);

// Refuses a path that AtomicFile could not write, so that this is known before the work is done.
void check_writable(const std::string& path);

}  // namespace treering
