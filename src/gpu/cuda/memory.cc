#include "gpu/cuda/memory.h"

#include <utility>

#include "base/error.h"
#include "base/system.h"

namespace treering::gpu {
namespace {

bool has_memory_pools(int device) {
  int supported = 0;
  check(cudaDeviceGetAttribute(&supported, cudaDevAttrMemoryPoolsSupported, device),
        "describe the device");
  return supported != 0;
}

std::string show_bytes(std::size_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1024 ? fmt::format("{:.1f} MiB", mebibytes)
                          : fmt::format("{:.2f} GiB", mebibytes / 1024);
}

}  // namespace

DeviceMemory::DeviceMemory(const Stream& stream)
    : stream_(stream), ordered_(has_memory_pools(stream.device)) {}

DeviceMemory::~DeviceMemory() {
  while (!blocks_.empty()) give_back(blocks_.begin()->first);
}

void DeviceMemory::allocate(Uploader& uploader) {
  std::size_t outstanding = 0;
  for (const Need& need : planned_) outstanding += need.bytes;
  std::vector<void*> places;
  for (const Need& need : planned_) {
    need.set(places.emplace_back(take(need.bytes, outstanding)));
    outstanding -= need.bytes;
  }
  auto place = places.begin();
  for (const Need& need : std::exchange(planned_, {})) {
    if (need.source != nullptr) uploader.copy(*place, need.source, need.bytes);
    ++place;
  }
}

void* DeviceMemory::take(std::size_t bytes, std::size_t outstanding) {
  if (bytes == 0) return nullptr;
  void* block = nullptr;
  cudaStream_t stream = stream_.use();
  const cudaError_t result =
      ordered_ ? cudaMallocAsync(&block, bytes, stream) : cudaMalloc(&block, bytes);
  if (result == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    std::size_t free = 0;
    std::size_t total = 0;
    cudaMemGetInfo(&free, &total);
    fail(
        "cuda:{} on {} has too little memory: {} is needed, and {} of its {} is free\n"
        "  next: use more GPUs, lower max_cached_hist_node or max_bin, or use device=cpu",
        stream_.device, host_name(), show_bytes(taken_ + outstanding), show_bytes(taken_ + free),
        show_bytes(total));
  }
  check(result, "allocate memory");
  taken_ += bytes;
  blocks_[block] = bytes;
  return block;
}

void DeviceMemory::give_back(void* block) noexcept {
  if (block == nullptr) return;
  taken_ -= blocks_.extract(block).mapped();
  cudaSetDevice(stream_.device);
  static_cast<void>(ordered_ ? cudaFreeAsync(block, stream_.handle) : cudaFree(block));
}

}  // namespace treering::gpu
