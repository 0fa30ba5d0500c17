#pragma once

#include <cstddef>
#include <new>
#include <utility>
#include <vector>

namespace treering {

inline constexpr std::size_t kCacheLine = 64;

void* allocate_buffer(std::size_t bytes);
void free_buffer(void* data, std::size_t bytes);

// Returns to the system the whole pages within a range that will not be read again.
void release_pages(void* start, std::size_t bytes);

template <class T>
struct BufferAllocator {
  using value_type = T;

  BufferAllocator() = default;
  template <class U>
  explicit BufferAllocator(const BufferAllocator<U>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_buffer(count * sizeof(T))); }
  void deallocate(T* data, std::size_t count) { free_buffer(data, count * sizeof(T)); }
  template <class U>
  void construct(U* /*place*/) {}
  template <class U, class From>
  void construct(U* place, From&& value) {
    ::new (static_cast<void*>(place)) U(std::forward<From>(value));
  }
  bool operator==(const BufferAllocator&) const = default;
};

// A vector of plain values that is aligned to a cache line. `resize` leaves new items
// uninitialised.
template <class T>
using Buffer = std::vector<T, BufferAllocator<T>>;

// Like `resize`, but keeps no items, and so never holds the old and the new memory at once.
template <class T>
void resize_anew(Buffer<T>& buffer, std::size_t size) {
  if (size > buffer.capacity()) buffer = Buffer<T>();
  buffer.resize(size);
}

}  // namespace treering
