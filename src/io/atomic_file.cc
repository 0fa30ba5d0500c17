// The part of io/file.h that writes files.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <memory>
#include <random>

#include "base/error.h"
#include "base/hash.h"
#include "base/system.h"
#include "base/text.h"
#include "io/file.h"
#include "io/local_path.h"
#include "io/objects.h"

namespace treering {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLinks = 40;

[[noreturn]] void fail_to_write(const std::string& path, int code = errno) {
  fail("cannot write {}: {}", path, system_message(code));
}

std::string folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path().string() : ".";
}

bool is_stream(const std::string& path) {
  std::error_code ignored;
  return fs::is_other(fs::status(path, ignored));
}

// Follows links, also to a file that does not exist yet. A link in /proc to an open file that has
// no name is left as it is.
std::string target_of(fs::path path) {
  std::error_code error;
  if (fs::exists(path, error)) {
    const fs::path target = fs::canonical(path, error);
    return error ? path : target;
  }
  for (int i = 0; i < kMostLinks && fs::is_symlink(path, error); ++i)
    path = path.parent_path() / fs::read_symlink(path, error);
  return path;
}

// Returns false if it is known beforehand that no other file can be renamed to `path`.
bool can_be_replaced(const std::string& path) {
  struct statx file{};
  if (::statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &file) != 0)
    return errno != ENAMETOOLONG;
  constexpr std::uint64_t kFixed = STATX_ATTR_MOUNT_ROOT | STATX_ATTR_IMMUTABLE;
  if (S_ISLNK(file.stx_mode) || (file.stx_attributes & kFixed) != 0) return false;
  struct stat folder{};
  const uid_t user = ::geteuid();
  return ::stat(folder_of(path).c_str(), &folder) != 0 || (folder.st_mode & S_ISVTX) == 0 ||
         user == 0 || user == file.stx_uid || user == folder.st_uid;
}

// Gives a new file the owner and permissions of the one that it replaces, so that nobody gains
// access. Where the group cannot be kept, the new group gets none.
void copy_access(const std::string& path, const struct stat& old, int fd) {
  constexpr const char* kAcl = "system.posix_acl_access";
  const bool same_group = ::fchown(fd, old.st_uid, old.st_gid) == 0 ||
                          ::fchown(fd, static_cast<uid_t>(-1), old.st_gid) == 0;
  std::array<char, 4096> acl{};
  if (const ssize_t size = ::getxattr(path.c_str(), kAcl, acl.data(), acl.size()); size > 0) {
    ::fsetxattr(fd, kAcl, acl.data(), static_cast<std::size_t>(size), 0);
  } else {
    ::fremovexattr(fd, kAcl);  // drop the ACL that the folder passed on
  }
  ::fchmod(fd, old.st_mode & (same_group ? 0777 : 0707));
}

// Reserves the space first, so that a full disk leaves the old content as it was. False if the file
// is new, or if its file system can only write files from the start, as object stores do.
bool overwrite_in_reserved_space(const std::string& path, std::string_view text) {
  const Descriptor fd(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  struct stat old{};
  if (!fd || ::fstat(fd.get(), &old) != 0) return false;
  const auto size = static_cast<off_t>(text.size());
  const int error = ::posix_fallocate(fd.get(), 0, size);
  if (error == ENOSPC || error == EDQUOT || error == EFBIG) {
    std::ignore = ::ftruncate(fd.get(), old.st_size);
    fail_to_write(path, error);
  }
  if (error != 0) return false;
  return write_all(fd.get(), text) && ::ftruncate(fd.get(), size) == 0 && flush_to_disk(fd.get());
}

void write_in_place(const std::string& path, std::string_view text) {
  if (overwrite_in_reserved_space(path, text)) return;
  const bool is_new = ::access(path.c_str(), F_OK) != 0;
  const Descriptor fd(::open(path.c_str(), O_CREAT | O_TRUNC | O_WRONLY | O_CLOEXEC, 0666));
  if (fd && write_all(fd.get(), text) && flush_to_disk(fd.get())) return;
  const int error = errno;
  if (fd && is_new) ::unlink(path.c_str());
  fail_to_write(path, error);
}

// This is needed for an output that was written in pieces, since the caller has no copy of it.
void copy_in_place(const std::string& path, const Descriptor& from, std::size_t bytes) {
  void* const start = ::mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, from.get(), 0);
  if (start == MAP_FAILED) fail_to_write(path);
  const auto unmap = [bytes](void* mapped) { ::munmap(mapped, bytes); };
  const std::unique_ptr<void, decltype(unmap)> mapping(start, unmap);
  const std::string_view text(static_cast<const char*>(start), bytes);
  try {
    write_in_place(path, text);
  } catch (const Error& error) {
    rescue("the output", text, path, error, ".");
  }
}

bool give_name(const Descriptor& nameless, const std::string& name) {
  const std::string self = fmt::format("/proc/self/fd/{}", nameless.get());
  return ::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

// The name that a new version of `path` has for an instant, since only a named file can replace
// another. It is always the same, so that the next writer finds what a killed one has left.
std::string passing_name(const fs::path& path) {
  const std::string name = path.filename();
  return fmt::format("{}/.treering-{:016x}.tmp", folder_of(path),
                     checksum(std::as_bytes(std::span(name))));
}

// A living writer holds a lock on its file.
void remove_if_abandoned(const std::string& name) {
  const Descriptor fd(::open(name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat locked{};
  struct stat named{};
  if (fd && ::flock(fd.get(), LOCK_EX | LOCK_NB) == 0 && ::fstat(fd.get(), &locked) == 0 &&
      ::lstat(name.c_str(), &named) == 0 && locked.st_ino == named.st_ino)
    ::unlink(name.c_str());
}

}  // namespace

bool flush_to_disk(int fd) {
  if (::fsync(fd) == 0) return true;
  if (errno != EINVAL && errno != ENOSYS && errno != ENOTSUP) return false;
  // A file system without fsync reports failed writes when a descriptor is closed.
  const int copy = ::fcntl(fd, F_DUPFD_CLOEXEC, 0);
  return copy >= 0 && ::close(copy) == 0;
}

AtomicFile::AtomicFile(const std::string& path) {
  if (const auto url = ObjectUrl::parse(path)) {
    object_ = std::make_unique<ObjectWriter>(*url);
    return;
  }
  path_ = local_path(path);
  if (is_stream(path_)) {
    way_ = Way::kStream;
    fd_ = Descriptor(::open(path_.c_str(), O_WRONLY | O_CLOEXEC));
    if (!fd_) fail_to_write(path_);
    return;
  }
  path_ = target_of(path_);
  if (can_be_replaced(path_) && open_temporary()) return;
  const int cause = errno;
  way_ = Way::kInPlace;
  if (::faccessat(AT_FDCWD, path_.c_str(), W_OK, AT_EACCESS) != 0)
    fail_to_write(path_, errno == ENOENT ? cause : errno);
}

AtomicFile::~AtomicFile() { drop_temporary(); }

bool AtomicFile::open_temporary() {
  const std::string folder = folder_of(path_);
  temporary_ = fmt::format("{}/.treering-{:08x}.tmp", folder, std::random_device{}());
  struct stat old{};
  const bool replaces = ::stat(path_.c_str(), &old) == 0;
  const mode_t mode = replaces ? 0600 : 0666;
  // A file with no name leaves nothing behind if we are killed. Not every file system has them.
  if (::access("/proc/self/fd", F_OK) == 0) {
    fd_ = Descriptor(::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode));
  }
  if (!fd_) {
    fd_ = Descriptor(::open(temporary_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode));
    if (!fd_) return false;
    named_ = true;
  }
  if (replaces) copy_access(path_, old, fd_.get());
  return true;
}

void AtomicFile::drop_temporary() {
  fd_ = Descriptor();
  if (std::exchange(named_, false)) ::unlink(temporary_.c_str());
}

bool AtomicFile::rename_temporary() {
  const std::string passing = passing_name(path_);
  remove_if_abandoned(passing);
  if (named_ || !give_name(fd_, path_)) {
    if (!named_) {
      if (::flock(fd_.get(), LOCK_EX | LOCK_NB) == 0 && give_name(fd_, passing)) {
        temporary_ = passing;
      } else if (!give_name(fd_, temporary_)) {
        return false;
      }
      named_ = true;
    }
    if (::rename(temporary_.c_str(), path_.c_str()) != 0) return false;
    named_ = false;
    ::flock(fd_.get(), LOCK_UN);
  }
  const Descriptor folder(::open(folder_of(path_).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder) ::fsync(folder.get());
  return true;
}

void AtomicFile::write(std::string_view text) {
  if (object_) return object_->write(text);
  if (!fd_) fd_ = scratch_file();
  if (!fd_ || !write_all(fd_.get(), text)) fail_to_write(path_);
  written_ += text.size();
}

void AtomicFile::commit(std::string_view last) {
  if (object_) {
    object_->write(last);
    return object_->commit();
  }
  const bool last_is_all = written_ == 0;
  if (way_ != Way::kInPlace || !last_is_all) write(last);
  if (way_ == Way::kStream) return;
  if (way_ == Way::kRename) {
    if (!flush_to_disk(fd_.get())) fail_to_write(path_);
    if (rename_temporary()) return;
  }
  if (last_is_all) {
    drop_temporary();
    return write_in_place(path_, last);
  }
  if (named_) {  // an object store shows a file to readers only after it is closed
    fd_ = Descriptor();
    fd_ = Descriptor(::open(temporary_.c_str(), O_RDONLY | O_CLOEXEC));
    if (!fd_) fail_to_write(path_);
  }
  copy_in_place(path_, fd_, written_);
}

void write_file(const std::string& path, std::string_view text) { AtomicFile(path).commit(text); }

void check_writable(const std::string& path) {
  if (const auto url = ObjectUrl::parse(path)) return check_object_writable(*url);
  const std::string file = local_path(path);
  std::error_code ignored;
  if (is_stream(file)) return;
  if (file.empty() || fs::is_directory(file, ignored)) {
    refuse("cannot write {}: give the name of a file, not of a folder", quote(file));
  }
  if (const std::string folder = folder_of(target_of(file)); !fs::is_directory(folder, ignored))
    refuse("cannot write {}: the folder {} does not exist; create it first", file, folder);
  try {
    AtomicFile trial(file);
    if (trial.is_atomic()) trial.write("\n");  // a full disk may still take an empty file
  } catch (const Error& error) {
    throw InputError(error.what());
  }
}

}  // namespace treering
