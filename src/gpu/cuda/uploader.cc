#include "gpu/cuda/uploader.h"

#include <algorithm>
#include <cstring>

#include "base/buffer.h"
#include "base/device_values.h"

namespace treering::gpu {
namespace {

constexpr std::size_t kBytesPerTask = 1U << 17;
constexpr std::size_t kSmallestHalf = 1U << 20;
// The bus carries this much in about 0.2 ms, which hides the cost of starting the threads.
constexpr std::size_t kLargestHalf = 8U << 20;

}  // namespace

Uploader::Uploader(const Stream& stream, std::size_t half_bytes, ThreadPool& pool)
    : stream_(stream),
      half_bytes_(std::min(half_bytes, kLargestHalf)),
      pool_(pool),
      halves_{Half{Pinned(stream)}, Half{Pinned(stream)}} {}

Uploader::~Uploader() {
  const DeviceGuard guard;
  set_device(stream_.device);
  for (const Half& half : halves_) {
    if (half.emptied != nullptr) cudaEventDestroy(half.emptied);
  }
}

void Uploader::copy(void* to, const void* from, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes; done += half_bytes_) {
    const std::size_t size = std::min(bytes - done, half_bytes_);
    const std::byte* const source = static_cast<const std::byte*>(from) + done;
    write(static_cast<std::byte*>(to) + done, size, [&](std::byte* staged) {
      pool_.run_ranges(size, kBytesPerTask, [&](Range range, std::size_t /*thread*/) {
        std::memcpy(staged + range.begin, source + range.begin, range.size());
      });
    });
  }
}

void Uploader::copy_values(float* to, const SharedValues& from, std::size_t first,
                           std::size_t count) {
  if (const DeviceValues* const held = from.on_device()) {
    stream_.copy_from_gpu(to, held->values() + first, held->device(), count * sizeof(float));
  } else if (count > 0) {
    copy(to, from.data() + first, count * sizeof(float));
  }
}

void Uploader::write(void* to, std::size_t bytes, const std::function<void(std::byte*)>& fill) {
  if (bytes == 0) return;
  if (used_ + bytes > halves_.at(half_).memory.size()) make_room(bytes);
  std::byte* const staged = halves_.at(half_).memory.data() + used_;
  fill(staged);
  stream_.copy(to, staged, bytes);
  used_ += divide_up(bytes, kCacheLine) * kCacheLine;
}

void Uploader::make_room(std::size_t bytes) {
  if (used_ > 0) {
    cudaStream_t stream = stream_.use();
    cudaEvent_t& emptied = halves_.at(half_).emptied;
    if (emptied == nullptr)
      check(cudaEventCreateWithFlags(&emptied, cudaEventDisableTiming), "make an event");
    check(cudaEventRecord(emptied, stream), "record an event");
    half_ = 1 - half_;
    used_ = 0;
  }
  Half& half = halves_.at(half_);
  if (half.emptied != nullptr) check(cudaEventSynchronize(half.emptied), "upload");
  // A small half beside a large one would be full at once, and nothing would overlap.
  const std::size_t usual = std::max(kSmallestHalf, halves_.at(1 - half_).memory.size());
  half.memory.reserve(std::max(bytes, std::min(half_bytes_, usual)));
}

}  // namespace treering::gpu
