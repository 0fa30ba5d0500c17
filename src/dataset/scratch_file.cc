#include "dataset/scratch_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <utility>

#include "base/system.h"

namespace treering {

ScratchFile::ScratchFile(std::string folder, Purpose purpose)
    : folder_(std::move(folder)), purpose_(purpose), fd_(nameless_file(folder_)) {
  if (!fd_) fail_to_write(errno);
}

void ScratchFile::append(std::span<const std::byte> bytes) {
  // A write beyond `ulimit -f` would kill the process with SIGXFSZ.
  if (rlimit limit{};
      ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && size_ + bytes.size() > limit.rlim_cur)
    fail_to_write(EFBIG);
  const bool written =
      write_all(fd_.get(), {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  const int code = errno;
  size_ = static_cast<std::uint64_t>(::lseek(fd_.get(), 0, SEEK_CUR));
  if (!written) fail_to_write(code);
}

bool ScratchFile::overwrite(std::uint64_t place, std::span<const std::byte> bytes) {
  return ::pwrite(fd_.get(), bytes.data(), bytes.size(), static_cast<off_t>(place)) ==
         std::ssize(bytes);
}

void ScratchFile::read(std::uint64_t place, std::span<std::byte> bytes) const {
  const auto done =
      read_at(fd_.get(), place, {reinterpret_cast<char*>(bytes.data()), bytes.size()});
  if (done != bytes.size()) fail_to_read(system_message(done ? EIO : errno));
}

void ScratchFile::read_ahead(std::uint64_t place, std::size_t bytes) const {
  ::posix_fadvise(fd_.get(), static_cast<off_t>(place), static_cast<off_t>(bytes),
                  POSIX_FADV_WILLNEED);
}

void ScratchFile::fail_to_read(const std::string& cause) const {
  fail("cannot read {} back from {}: {}\n  next: check that disk, or name another folder in {}",
       purpose_.contents, folder_, cause, purpose_.setting);
}

void ScratchFile::fail_to_write(int code) const {
  fail<NoRoom>("cannot keep {} in {}: {}\n  next: name a folder with room in {}", purpose_.contents,
               folder_, system_message(code), purpose_.setting);
}

}  // namespace treering
