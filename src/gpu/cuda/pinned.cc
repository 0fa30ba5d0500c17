#include "gpu/cuda/pinned.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <new>
#include <vector>

namespace treering::gpu {
namespace {

// A call that pins less than this is hardly any quicker.
constexpr std::size_t kSmallestBlock = std::size_t{64} << 10;
constexpr std::size_t kLargestCachedBlock = Pinned::kCachedBytes / 2;

// Blocks that no stream is using. Their sizes are powers of two, so that a second training asks for
// the sizes that the first one left.
class BlockCache {
 public:
  // Null if there is none of that size.
  std::byte* take(std::size_t size) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(blocks_, size, &Block::size);
    if (found == blocks_.end()) return nullptr;
    std::byte* const data = found->data;
    bytes_ -= size;
    blocks_.erase(found);
    return data;
  }

  // Unpins the blocks that have waited longest, if there are too many.
  void keep(std::byte* data, std::size_t size) {
    std::unique_lock lock(mutex_);
    blocks_.push_back({data, size});
    bytes_ += size;
    while (bytes_ > Pinned::kCachedBytes) {
      const Block oldest = blocks_.front();
      blocks_.erase(blocks_.begin());
      bytes_ -= oldest.size;
      lock.unlock();
      cudaFreeHost(oldest.data);
      lock.lock();
    }
  }

 private:
  struct Block {
    std::byte* data;
    std::size_t size;
  };

  std::mutex mutex_;
  std::vector<Block> blocks_;
  std::size_t bytes_ = 0;
};

// It is never destroyed, since other static objects may give blocks back while the process ends.
BlockCache& cache() {
  static auto* const blocks = new BlockCache;
  return *blocks;
}

std::byte* pin(std::size_t bytes) {
  void* memory = nullptr;
  const cudaError_t result = cudaHostAlloc(&memory, bytes, cudaHostAllocPortable);
  if (result == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw std::bad_alloc();
  }
  check(result, "pin host memory");
  return static_cast<std::byte*>(memory);
}

}  // namespace

std::byte* Pinned::reserve(std::size_t bytes) {
  if (bytes <= size_) return data_;
  bytes = bytes <= kLargestCachedBlock ? std::bit_ceil(std::max(bytes, kSmallestBlock))
                                       : std::max(bytes, size_ + size_ / 2);
  release();
  stream_.use();
  data_ = cache().take(bytes);
  if (data_ == nullptr) data_ = pin(bytes);
  size_ = bytes;
  return data_;
}

void Pinned::release() noexcept {
  if (data_ == nullptr) return;
  const DeviceGuard guard;
  set_device(stream_.device);
  const bool finished = cudaStreamSynchronize(stream_.handle) == cudaSuccess;
  if (finished && size_ <= kLargestCachedBlock) {
    cache().keep(data_, size_);
  } else {
    cudaFreeHost(data_);
  }
  data_ = nullptr;
  size_ = 0;
}

}  // namespace treering::gpu
