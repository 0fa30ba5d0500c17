#include "base/file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <random>

#include "base/error.h"
#include "base/text.h"

namespace treering {
namespace {

namespace fs = std::filesystem;

std::string folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path().string() : ".";
}

bool is_stream(const std::string& path) {
  std::error_code ignored;
  return fs::is_other(fs::status(path, ignored));
}

Descriptor open_to_read(const std::string& path) {
  Descriptor fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) refuse("cannot open {}: {}", path, system_message());
  return fd;
}

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0) ::close(fd_);
}

std::size_t allow_descriptors(std::size_t wanted) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return wanted;
  const rlimit raised{std::clamp<rlim_t>(wanted, limit.rlim_cur, limit.rlim_max), limit.rlim_max};
  return ::setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

bool write_all(int fd, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = ::write(fd, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {  // whoever shares our terminal or pipe made it non-blocking
      pollfd writable{fd, POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

std::optional<std::size_t> read_at(int fd, std::uint64_t offset, std::span<char> out) {
  std::size_t done = 0;
  while (done < out.size()) {
    const ssize_t got =
        ::pread(fd, out.data() + done, out.size() - done, static_cast<off_t>(offset + done));
    if (got == 0) break;
    if (got > 0) done += static_cast<std::size_t>(got);
    if (got < 0 && errno != EINTR) return std::nullopt;
  }
  return done;
}

Descriptor nameless_file(const std::string& folder) {
  std::string name = folder + "/treering-XXXXXX";
  Descriptor fd(::mkostemp(name.data(), O_CLOEXEC));
  if (fd) ::unlink(name.c_str());
  return fd;
}

InputFile::InputFile(std::string path) : path_(std::move(path)), fd_(open_to_read(path_)) {}

std::size_t InputFile::read_at(std::uint64_t offset, std::span<char> out) const {
  const auto done = treering::read_at(fd_.get(), offset, out);
  if (!done) fail("cannot read {}: {}", path_, system_message());
  return *done;
}

std::string read_file(const std::string& path, std::uint64_t max_bytes) {
  const Descriptor fd = open_to_read(path);
  std::string text;
  std::array<char, 1 << 16> block{};
  while (const ssize_t got = ::read(fd.get(), block.data(), block.size())) {
    if (got > 0) text.append(block.data(), static_cast<std::size_t>(got));
    if (got < 0 && errno != EINTR) refuse("cannot read {}: {}", path, system_message());
    if (text.size() > max_bytes) refuse("{} has more than {}", path, count_of(max_bytes, "byte"));
  }
  return text;
}

AtomicFile::AtomicFile(const std::string& path) : path_(path) {
  if (is_stream(path)) {
    fd_ = Descriptor(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!fd_) fail_to_write();
    return;
  }
  std::error_code missing;
  if (const fs::path target = fs::canonical(path, missing); !missing) path_ = target;
  const std::string folder = folder_of(path_);
  temporary_ = fmt::format("{}/.treering-{:08x}.tmp", folder, std::random_device{}());
  // A file with no name leaves nothing behind if we are killed. Not every file system has them.
  if (::access("/proc/self/fd", F_OK) == 0) {
    fd_ = Descriptor(::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  }
  if (!fd_) {
    fd_ = Descriptor(::open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
    if (!fd_) fail_to_write();
    named_ = true;
  }
  if (struct stat old{}; ::stat(path_.c_str(), &old) == 0) ::fchmod(fd_.get(), old.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  if (named_) ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view text) {
  if (!write_all(fd_.get(), text)) fail_to_write();
}

void AtomicFile::commit() {
  if (temporary_.empty()) return;
  if (::fsync(fd_.get()) != 0) fail_to_write();
  if (!named_) {
    const std::string self = fmt::format("/proc/self/fd/{}", fd_.get());
    if (::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      fail_to_write();
    }
    named_ = true;
  }
  if (::rename(temporary_.c_str(), path_.c_str()) != 0) fail_to_write();
  named_ = false;
  const Descriptor folder(::open(folder_of(path_).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder) ::fsync(folder.get());
}

void AtomicFile::fail_to_write() const { fail("cannot write {}: {}", path_, system_message()); }

void write_file(const std::string& path, std::string_view text) {
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

void check_writable(const std::string& path) {
  std::error_code ignored;
  if (is_stream(path)) return;
  if (path.empty() || fs::is_directory(path, ignored)) {
    refuse("cannot write {}: give the name of a file, not of a folder", quote(path));
  }
  if (!fs::is_directory(folder_of(path), ignored)) {
    refuse("cannot write {}: the folder {} does not exist; create it first", path, folder_of(path));
  }
  try {
    const AtomicFile trial(path);
  } catch (const Error& error) {
    throw InputError(error.what());
  }
}

}  // namespace treering
