#include "base/buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <memory>

namespace treering {
namespace {

// glibc's aligned allocation asks for more than it keeps, and so cannot reuse a block of the same
// size that was just freed. A loop over a file's chunks would then grow the heap without end. So a
// large buffer is aligned within a plain block, and the byte before it holds its offset.
constexpr std::size_t kLargeBuffer = 64U << 10;

}  // namespace

void* allocate_buffer(std::size_t bytes) {
  if (bytes < kLargeBuffer) return ::operator new(bytes, std::align_val_t{kCacheLine});
  auto* const block = static_cast<unsigned char*>(::operator new(bytes + kCacheLine));
  const std::size_t offset = kCacheLine - reinterpret_cast<std::uintptr_t>(block) % kCacheLine;
  block[offset - 1] = static_cast<unsigned char>(offset);
  void* const data = block + offset;
  // Rows are gathered from all over large buffers, and with small pages most fetches miss the TLB.
  constexpr std::size_t kHugePage = 2U << 20;
  if (void* start = data; std::align(kHugePage, kHugePage, start, bytes) != nullptr) {
    ::madvise(start, bytes - bytes % kHugePage, MADV_HUGEPAGE);
  }
  return data;
}

void free_buffer(void* data, std::size_t bytes) {
  if (bytes < kLargeBuffer) return ::operator delete(data, std::align_val_t{kCacheLine});
  auto* const start = static_cast<unsigned char*>(data);
  ::operator delete(start - start[-1]);
}

void release_pages(void* start, std::size_t bytes) {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  if (std::align(page, page, start, bytes) != nullptr)
    ::madvise(start, bytes - bytes % page, MADV_DONTNEED);
}

}  // namespace treering
