#include "gpu_simulator/base/chance.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "gpu_simulator/base/fault.h"

namespace gpu_simulator {
namespace {

constexpr std::size_t kGarbageBytes = std::size_t{1} << 20;
constexpr std::align_val_t kAlignment{256};

std::byte* map(void* at, std::size_t size, int flags, int file) {
  void* const data = ::mmap(at, size, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, file, 0);
  if (data == MAP_FAILED) fail(cudaErrorOperatingSystem, "the host cannot map {} bytes", size);
  return static_cast<std::byte*>(data);
}

}  // namespace

void Release::operator()(std::byte* data) const {
  if (mapped == 0) return ::operator delete(data, kAlignment);
  ::munmap(data, mapped);
}

Chance::~Chance() {
  if (garbage_file_ >= 0) ::close(garbage_file_);
}

void Chance::make_garbage() {
  if (garbage_) return;
  garbage_file_ = ::memfd_create("garbage", MFD_CLOEXEC);
  if (garbage_file_ < 0 || ::ftruncate(garbage_file_, kGarbageBytes) != 0) {
    fail(cudaErrorOperatingSystem, "the host cannot make a file in memory");
  }
  garbage_ = Storage(map(nullptr, kGarbageBytes, MAP_SHARED, garbage_file_), {kGarbageBytes});
  for (std::size_t at = 0; at < kGarbageBytes; at += sizeof(std::uint64_t)) {
    const std::uint64_t word = key_[draws_++].bits();
    std::memcpy(garbage_.get() + at, &word, sizeof word);
  }
}

void Chance::scramble(std::span<std::byte> bytes) {
  make_garbage();
  while (!bytes.empty()) {
    const std::size_t from = below(kGarbageBytes);
    const std::size_t size = std::min(bytes.size(), kGarbageBytes - from);
    std::memcpy(bytes.data(), garbage_.get() + from, size);
    bytes = bytes.subspan(size);
  }
}

Storage Chance::allocate(std::size_t size) {
  if (size <= kGarbageBytes) {
    Storage storage(static_cast<std::byte*>(::operator new(size, kAlignment)));
    scramble({storage.get(), size});
    return storage;
  }
  // The same garbage over and over, copied on write.
  make_garbage();
  const std::size_t mapped = (size + kGarbageBytes - 1) / kGarbageBytes * kGarbageBytes;
  Storage storage(map(nullptr, mapped, MAP_PRIVATE | MAP_ANONYMOUS, -1), {mapped});
  for (std::size_t at = 0; at < mapped; at += kGarbageBytes) {
    map(storage.get() + at, kGarbageBytes, MAP_PRIVATE | MAP_FIXED, garbage_file_);
  }
  return storage;
}

}  // namespace gpu_simulator
