#include "net/shared_pipe.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"

namespace treering {
namespace {

constexpr const char* kFolder = "/dev/shm";
constexpr std::size_t kLineBytes = 64;
constexpr std::size_t kEndsBytes = 64U << 10;  // a whole page on every processor
constexpr std::size_t kFileBytes = kEndsBytes + 2 * SharedPipe::kCapacity;
constexpr std::size_t kMappedBytes = kEndsBytes + 4 * SharedPipe::kCapacity;
// This much of /dev/shm is left free, because NCCL and data loaders fail without it.
constexpr std::size_t kLeftForOthers = 32U << 20;
// Long messages move in steps, so that the reader can start while the rest is written.
constexpr std::size_t kStep = SharedPipe::kCapacity / 8;

std::byte* map(std::byte* at, std::size_t bytes, int flags, int file, std::size_t offset) {
  void* const start =
      ::mmap(at, bytes, PROT_READ | PROT_WRITE, flags, file, static_cast<off_t>(offset));
  if (start == MAP_FAILED) fail("cannot map shared memory: {}", system_message());
  return static_cast<std::byte*>(start);
}

}  // namespace

Descriptor SharedPipe::make_memory() {
  Descriptor memory(::open(kFolder, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600));
  if (!memory) fail("cannot make a file in {}: {}", kFolder, system_message());
  struct statvfs room{};
  if (::fstatvfs(memory.get(), &room) == 0 && room.f_blocks > 0 &&
      room.f_bavail * room.f_frsize < kFileBytes + kLeftForOthers) {
    fail("{} has only {} MiB free", kFolder, room.f_bavail * room.f_frsize >> 20);
  }
  // The pages are allocated now, because a failure to allocate one later would be a SIGBUS.
  int error = EINTR;
  for (int tries = 0; error == EINTR && tries < 100; ++tries)
    error = ::posix_fallocate(memory.get(), 0, kFileBytes);
  errno = error;
  if (error != 0) fail("cannot fill a file in {}: {}", kFolder, system_message());
  return memory;
}

void SharedPipe::Unmap::operator()(std::byte* start) const { ::munmap(start, kMappedBytes); }

SharedPipe::SharedPipe(const Descriptor& memory, Descriptor socket, bool first_end)
    : socket_(std::move(socket)),
      mapping_(map(nullptr, kMappedBytes, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
  constexpr int kFlags = MAP_SHARED | MAP_FIXED;
  auto* const ends =
      reinterpret_cast<End*>(map(mapping_.get(), kEndsBytes, kFlags, memory.get(), 0));
  // Each ring is mapped twice in a row, so that no run of bytes has to wrap round.
  std::byte* const rings = mapping_.get() + kEndsBytes;
  for (std::size_t copy = 0; copy < 4; ++copy)
    map(rings + copy * kCapacity, kCapacity, kFlags, memory.get(),
        kEndsBytes + copy / 2 * kCapacity);
  const std::size_t own = first_end ? 0 : 1;
  own_ = ends + own;
  other_ = ends + (1 - own);
  out_ = rings + own * 2 * kCapacity;
  in_ = rings + (1 - own) * 2 * kCapacity;
}

std::size_t SharedPipe::send(std::span<const std::byte> bytes) {
  bytes = bytes.first(std::min(bytes.size(), kStep));
  if (written_ + bytes.size() > writable_until_) writable_until_ = other_->consumed + kCapacity;
  const std::size_t count = std::min(bytes.size(), writable_until_ - written_);
  if (count == 0) return 0;
  std::memcpy(out_ + written_ % kCapacity, bytes.data(), count);
  own_->written = written_ += count;
  if (const int cpu = ::sched_getcpu() + 1; cpu != own_->cpu_plus_one) own_->cpu_plus_one = cpu;
  wake_other();
  return count;
}

std::size_t SharedPipe::receive(std::span<std::byte> bytes) {
  const std::span<const std::byte> there = arrived();
  const std::size_t count = std::min(there.size(), bytes.size());
  std::copy_n(there.begin(), count, bytes.begin());
  consume(count);
  return count;
}

bool SharedPipe::has_room() const {
  return written_ < writable_until_ || written_ < other_->consumed + kCapacity;
}

std::span<const std::byte> SharedPipe::arrived() const {
  const std::byte* const next = in_ + consumed_ % kCapacity;
  // Prefetching overlaps the cache misses on the counter and on the first bytes.
  __builtin_prefetch(next);
  __builtin_prefetch(next + kLineBytes);
  return {next, std::min(other_->written - consumed_, kStep)};
}

void SharedPipe::consume(std::size_t bytes) {
  if (bytes == 0) return;
  // The count is published in batches. The writer still has most of the ring to fill meanwhile.
  consumed_ += bytes;
  if (consumed_ - told_consumed_ >= kCapacity / 8) own_->consumed = told_consumed_ = consumed_;
  wake_other();
}

void SharedPipe::wake_other() {
  if (other_->asleep && other_->asleep.exchange(false))
    ::send(descriptor(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void SharedPipe::take_wake_ups() {
  std::array<std::byte, 256> ignored{};
  socket_.receive(ignored);
}

}  // namespace treering
