#include "gpu/cuda/uploader.h"

#include <algorithm>
#include <cstring>

namespace treering::gpu {
namespace {

constexpr std::size_t kBytesPerTask = 1U << 18;

}  // namespace

Uploader::Uploader(const Stream& stream, std::size_t half_bytes, ThreadPool& pool)
    : stream_(stream), half_bytes_(half_bytes), pool_(pool), pinned_(stream) {
  pinned_.reserve(2 * half_bytes);
  for (cudaEvent_t& event : emptied_) {
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "make an event");
  }
}

Uploader::~Uploader() {
  for (cudaEvent_t event : emptied_) cudaEventDestroy(event);
}

void Uploader::copy(void* to, const void* from, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    if (used_ == half_bytes_) change_halves();
    const std::size_t size = std::min(bytes - done, half_bytes_ - used_);
    std::byte* const staged = pinned_.data() + half_ * half_bytes_ + used_;
    const std::byte* const source = static_cast<const std::byte*>(from) + done;
    pool_.run_ranges(size, kBytesPerTask, [&](Range range, std::size_t /*thread*/) {
      std::memcpy(staged + range.begin, source + range.begin, range.size());
    });
    stream_.copy(static_cast<std::byte*>(to) + done, staged, size);
    used_ += size;
    done += size;
  }
}

void Uploader::change_halves() {
  check(cudaEventRecord(emptied_.at(half_), stream_.use()), "record an event");
  half_ = 1 - half_;
  used_ = 0;
  check(cudaEventSynchronize(emptied_.at(half_)), "upload");
}

}  // namespace treering::gpu
