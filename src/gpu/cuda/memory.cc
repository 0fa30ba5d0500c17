#include "gpu/cuda/memory.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/system.h"

namespace treering::gpu {
namespace {

// Mapping memory anew takes milliseconds, which is much for a small training. But what the pool
// keeps, other processes cannot have.
constexpr std::size_t kSharesOfGpu = 32;

struct MemoryInfo {
  std::size_t free = 0;
  std::size_t total = 0;
};

MemoryInfo memory_info(const Stream& stream) {
  stream.use();
  MemoryInfo info;
  check(cudaMemGetInfo(&info.free, &info.total), "describe the device");
  return info;
}

cudaMemPool_t make_pool(const Stream& stream) {
  int supported = 0;
  check(cudaDeviceGetAttribute(&supported, cudaDevAttrMemoryPoolsSupported, stream.device),
        "describe the device");
  if (supported == 0) return nullptr;
  std::uint64_t kept = memory_info(stream).total / kSharesOfGpu;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = stream.device;
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "make a memory pool");
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept),
        "make a memory pool");
  return pool;
}

// The device's default pool is left alone, since other libraries set its threshold. Ours lasts as
// long as the process.
cudaMemPool_t pool_of(const Stream& stream) {
  static std::mutex mutex;
  static std::map<int, cudaMemPool_t> pools;
  const std::scoped_lock lock(mutex);
  if (!pools.contains(stream.device)) pools.emplace(stream.device, make_pool(stream));
  return pools.at(stream.device);
}

std::size_t unused_bytes(cudaMemPool_t pool) {
  if (pool == nullptr) return 0;
  const auto bytes = [&](cudaMemPoolAttr attribute) {
    std::uint64_t value = 0;
    check(cudaMemPoolGetAttribute(pool, attribute, &value), "describe a memory pool");
    return value;
  };
  // Another thread may allocate between the two calls.
  const std::uint64_t reserved = bytes(cudaMemPoolAttrReservedMemCurrent);
  return reserved - std::min(reserved, bytes(cudaMemPoolAttrUsedMemCurrent));
}

}  // namespace

std::string show_bytes(std::size_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1024 ? fmt::format("{:.1f} MiB", mebibytes)
                          : fmt::format("{:.2f} GiB", mebibytes / 1024);
}

std::size_t available_memory(const Stream& stream, std::size_t limit) {
  return std::min(limit, memory_info(stream).free + unused_bytes(pool_of(stream)));
}

void refuse_device_memory(const Stream& stream, std::size_t needed, std::size_t taken) {
  fail(
      "cuda:{} on {} has too little memory: {} is needed, and {} of its {} is free\n"
      "  next: use more GPUs, lower max_cached_hist_node or max_bin, or use device=cpu",
      stream.device, host_name(), show_bytes(needed), show_bytes(taken + available_memory(stream)),
      show_bytes(memory_info(stream).total));
}

DeviceMemory::DeviceMemory(const Stream& stream) : stream_(stream), pool_(pool_of(stream)) {}

DeviceMemory::~DeviceMemory() {
  while (!blocks_.empty()) give_back(blocks_.begin()->first);
}

std::size_t DeviceMemory::planned_bytes(Side side) const {
  std::size_t bytes = 0;
  for (const Need& need : planned_) bytes += need.side == side ? need.bytes : 0;
  return bytes;
}

void DeviceMemory::allocate(Uploader& uploader) {
  std::size_t outstanding = planned_bytes(Side::kDevice);
  for (Need& need : planned_) {
    if (need.side == Side::kHost) {
      need.place = on_host_.emplace_back(stream_).reserve(need.bytes);
    } else {
      need.place = take(need.bytes, outstanding);
      outstanding -= need.bytes;
    }
    need.set(need.place);
  }
  for (const Need& need : std::exchange(planned_, {})) {
    if (need.source != nullptr) uploader.copy(need.place, need.source, need.bytes);
  }
}

void* DeviceMemory::take(std::size_t bytes, std::size_t outstanding) {
  if (bytes == 0) return nullptr;
  void* block = nullptr;
  cudaStream_t stream = stream_.use();
  const cudaError_t result = pool_ != nullptr
                                 ? cudaMallocFromPoolAsync(&block, bytes, pool_, stream)
                                 : cudaMalloc(&block, bytes);
  if (result == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    refuse_device_memory(stream_, taken_ + outstanding, taken_);
  }
  check(result, "allocate memory");
  taken_ += bytes;
  blocks_[block] = bytes;
  return block;
}

void DeviceMemory::give_back(void* block) noexcept {
  if (block == nullptr) return;
  taken_ -= blocks_.extract(block).mapped();
  const DeviceGuard guard;
  set_device(stream_.device);
  static_cast<void>(pool_ != nullptr ? cudaFreeAsync(block, stream_.handle) : cudaFree(block));
}

}  // namespace treering::gpu
