#include "io/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "io/local_path.h"
#include "io/objects.h"

namespace treering {
namespace {

Descriptor open_to_read(const std::string& path) {
  Descriptor fd(::open(local_path(path).c_str(), O_RDONLY | O_CLOEXEC));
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
  if (Descriptor fd(::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)); fd) return fd;
  // Some file systems, such as NFS, cannot create a file without a name.
  std::string name = folder + "/treering-XXXXXX";
  Descriptor fd(::mkostemp(name.data(), O_CLOEXEC));
  if (fd) ::unlink(name.c_str());
  return fd;
}

std::string scratch_folder() { return environment_variable("TMPDIR").value_or("/tmp"); }

Descriptor scratch_file() {
  Descriptor fd = nameless_file(scratch_folder());
  return fd ? std::move(fd) : Descriptor(::memfd_create("treering", MFD_CLOEXEC));
}

std::size_t read_file_at(const std::string& path, std::uint64_t offset, std::span<char> out) {
  const Descriptor fd = open_to_read(path);
  const auto done = read_at(fd.get(), offset, out);
  if (!done) fail("cannot read {}: {}", path, system_message());
  return *done;
}

std::string read_file(const std::string& path, std::uint64_t max_bytes) {
  if (const auto url = ObjectUrl::parse(path)) return read_whole_object(*url, max_bytes);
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

}  // namespace treering
