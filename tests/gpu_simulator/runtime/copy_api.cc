// The runtime's copies. Pinned memory is read and written when the stream gets there. As on
// hardware, pageable memory is read during the call, and a copy into it waits for the stream.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>

#include "gpu_simulator/runtime/machine.h"

using namespace gpu_simulator;

namespace {

// One end of a copy.
struct End {
  std::byte* pointer = nullptr;
  std::size_t size = 0;
  int device = kHost;
  bool pageable = false;

  std::byte* bytes(Memory& memory) const {
    return pageable ? pointer : memory.bytes(device, pointer, size).data();
  }
};

End locate(Memory& memory, const void* pointer, std::size_t size) {
  const Allocation* const allocation = memory.find(address_of(pointer));
  const End end = {static_cast<std::byte*>(const_cast<void*>(pointer)), size,
                   allocation == nullptr ? kHost : allocation->device,
                   allocation == nullptr && !Memory::is_device_address(address_of(pointer))};
  if (pointer == nullptr) fail(cudaErrorInvalidValue, "a pointer is null");
  if (!end.pageable) memory.check(end.device, address_of(pointer), size);
  return end;
}

void check_ends(const End& to, const End& from, cudaMemcpyKind kind, const Stream& stream) {
  const bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
  const bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
  if (kind != cudaMemcpyDefault &&
      (to_device != (to.device != kHost) || from_device != (from.device != kHost))) {
    fail(cudaErrorInvalidMemcpyDirection, "the direction does not fit the pointers");
  }
  const int owner = std::max(to.device, from.device);
  if (owner != kHost && to.device != stream.device && from.device != stream.device) {
    fail(cudaErrorInvalidValue, "the memory belongs to device {}, and the stream to {}", owner,
         stream.device);
  }
  const std::uint64_t a = address_of(to.pointer);
  const std::uint64_t b = address_of(from.pointer);
  if (std::max(a, b) - std::min(a, b) < to.size) fail(cudaErrorInvalidValue, "the ranges overlap");
}

void copy(Machine& machine, void* target, const void* source, std::size_t size, cudaMemcpyKind kind,
          cudaStream_t handle, bool synchronous) {
  Stream& stream = machine.stream(handle);
  if (size == 0) return;
  const End to = locate(machine.memory, target, size);
  const End from = locate(machine.memory, source, size);
  check_ends(to, from, kind, stream);
  const bool on_device = to.device != kHost && from.device != kHost;
  if (on_device) {
    machine.counters.bytes_on_device += size;
  } else if (to.device != kHost) {
    machine.counters.bytes_to_device += size;
  } else if (from.device != kHost) {
    machine.counters.bytes_to_host += size;
  }
  std::vector<std::byte> staged;
  if (from.pageable) staged.assign(from.pointer, from.pointer + size);
  machine.streams.enqueue(stream, [&memory = machine.memory, to, from, staged = std::move(staged)] {
    std::memcpy(to.bytes(memory), from.pageable ? staged.data() : from.bytes(memory), to.size);
    return true;
  });
  if (to.pageable || (synchronous && !on_device)) machine.wait({stream.end()});
}

}  // namespace

cudaError_t cudaMemcpyAsync(void* target, const void* source, std::size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return call(__func__,
              [&](Machine& machine) { copy(machine, target, source, size, kind, stream, false); });
}

cudaError_t cudaMemcpy(void* target, const void* source, std::size_t size, cudaMemcpyKind kind) {
  return call(__func__,
              [&](Machine& machine) { copy(machine, target, source, size, kind, nullptr, true); });
}

cudaError_t cudaMemsetAsync(void* target, int value, std::size_t size, cudaStream_t stream) {
  return call(__func__, [&](Machine& machine) {
    Stream& queue = machine.stream(stream);
    if (size == 0) return;
    machine.memory.check(queue.device, address_of(target), size);
    machine.streams.enqueue(queue, [=, &machine, device = queue.device] {
      std::memset(machine.memory.bytes(device, target, size).data(), value, size);
      return true;
    });
  });
}

cudaError_t cudaMemset(void* target, int value, std::size_t size) {
  return cudaMemsetAsync(target, value, size, nullptr);
}
