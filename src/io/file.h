#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace treering {

class ObjectWriter;

// The end of an error about data that has changed under a job.
inline constexpr std::string_view kLeaveUnchanged =
    "\n  next: leave the data unchanged while a job runs";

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

// Fills `out`, unless the file ends first. Returns the bytes read, or nothing with errno set.
std::optional<std::size_t> read_at(int fd, std::uint64_t offset, std::span<char> out);

// Creates an unlinked file in `folder`, which lasts until its descriptor is closed. On failure the
// descriptor is empty, and errno is set.
Descriptor nameless_file(const std::string& folder);

// Where temporary files go.
std::string scratch_folder();

// A file with no name there, or in memory: a container may have no folder that can be written.
Descriptor scratch_file();

// Opens a file and fills `out`, unless the file ends first. Returns the bytes read.
std::size_t read_file_at(const std::string& path, std::uint64_t offset, std::span<char> out);

// Here and below, a path may also be the URL of an object.
std::string read_file(const std::string& path, std::uint64_t max_bytes);

// Waits until the written data is on the disk. Returns false, with errno set, on failure.
bool flush_to_disk(int fd);

// A file that appears under its name whole or not at all. Until `commit`, an older file of that
// name is untouched. If the path cannot be replaced by a rename, as with a bind mount, `commit`
// writes in place. Devices and pipes are written as the text comes.
class AtomicFile {
 public:
  explicit AtomicFile(const std::string& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  // False if it is already known that the file will be written in place.
  bool is_atomic() const { return way_ == Way::kRename; }

  void write(std::string_view text);
  void commit(std::string_view last = {});

 private:
  enum class Way : std::uint8_t { kRename, kInPlace, kStream };

  bool open_temporary();
  bool rename_temporary();
  void drop_temporary();

  std::string path_;
  Way way_ = Way::kRename;
  std::string temporary_;
  bool named_ = false;  // whether `temporary_` exists
  Descriptor fd_;
  std::size_t written_ = 0;
  std::unique_ptr<ObjectWriter> object_;  // for a URL, in the place of all of the above
};

// Writes `text` as one AtomicFile.
void write_file(const std::string& path, std::string_view text);

// Refuses a path that AtomicFile could not write, so that this is known before the work is done.
void check_writable(const std::string& path);

// Saves finished work elsewhere, after `cause` has kept it from being saved as `path`. It tries
// `folder` if one is given, and then the temporary folders and the home folder. It then throws
// `cause` again, with a message that says where `what` ("the model") is.
[[noreturn]] void rescue(std::string_view what, std::string_view bytes, const std::string& path,
                         const std::exception& cause, const std::string& folder = "");

}  // namespace treering
