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
}

void count(Counters& counters, const End& to, const End& from, std::size_t size) {
  if (to.device != kHost && from.device != kHost) {
    (to.device == from.device ? counters.bytes_on_device : counters.bytes_between_devices) += size;
  } else if (to.device != kHost) {
    counters.bytes_to_device += size;
  } else if (from.device != kHost) {
    counters.bytes_to_host += size;
  }
}

// What is copied: `height` rows of `width` bytes. A pitch is the distance between rows.
struct Shape {
  std::size_t width = 0;
  std::size_t height = 1;
  std::size_t target_pitch = width;
  std::size_t source_pitch = width;

  std::size_t extent(std::size_t pitch) const { return (height - 1) * pitch + width; }

  void copy(std::byte* target, const std::byte* source) const {
    for (std::size_t row = 0; row < height; ++row) {
      std::memcpy(target + row * target_pitch, source + row * source_pitch, width);
    }
  }
};

void copy(Machine& machine, void* target, const void* source, Shape shape, cudaMemcpyKind kind,
          cudaStream_t handle, bool synchronous) {
  Stream& stream = machine.stream(handle);
  if (shape.width == 0 || shape.height == 0) return;
  if (shape.width > std::min(shape.target_pitch, shape.source_pitch)) {
    fail(cudaErrorInvalidPitchValue, "a row of {} bytes is wider than its pitch", shape.width);
  }
  const End to = locate(machine.memory, target, shape.extent(shape.target_pitch));
  const End from = locate(machine.memory, source, shape.extent(shape.source_pitch));
  check_ends(to, from, kind, stream);
  const std::uint64_t a = address_of(target);
  const std::uint64_t b = address_of(source);
  if (std::max(a, b) - std::min(a, b) < shape.width) {
    fail(cudaErrorInvalidValue, "the ranges overlap");
  }
  count(machine.counters, to, from, shape.width * shape.height);
  std::vector<std::byte> staged;
  if (from.pageable) {
    staged.resize(shape.width * shape.height);
    Shape{shape.width, shape.height, shape.width, shape.source_pitch}.copy(staged.data(),
                                                                           from.pointer);
    shape.source_pitch = shape.width;
  }
  machine.streams.enqueue(stream, [=, &memory = machine.memory, staged = std::move(staged)] {
    shape.copy(to.bytes(memory), from.pageable ? staged.data() : from.bytes(memory));
    return true;
  });
  const bool on_device = to.device != kHost && from.device != kHost;
  if (to.pageable || (synchronous && !on_device)) machine.wait({stream.end()});
}

}  // namespace

cudaError_t cudaMemcpyAsync(void* target, const void* source, std::size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return call(__func__, [&](Machine& machine) {
    copy(machine, target, source, {size}, kind, stream, false);
  });
}

cudaError_t cudaMemcpy(void* target, const void* source, std::size_t size, cudaMemcpyKind kind) {
  return call(__func__, [&](Machine& machine) {
    copy(machine, target, source, {size}, kind, nullptr, true);
  });
}

cudaError_t cudaMemcpy2DAsync(void* target, std::size_t target_pitch, const void* source,
                              std::size_t source_pitch, std::size_t width, std::size_t height,
                              cudaMemcpyKind kind, cudaStream_t stream) {
  return call(__func__, [&](Machine& machine) {
    copy(machine, target, source, {width, height, target_pitch, source_pitch}, kind, stream, false);
  });
}

cudaError_t cudaMemcpyPeerAsync(void* target, int target_device, const void* source,
                                int source_device, std::size_t size, cudaStream_t stream) {
  return call(__func__, [&](Machine& machine) {
    if (size == 0) return;
    machine.memory.check(target_device, address_of(target), size);
    machine.memory.check(source_device, address_of(source), size);
    copy(machine, target, source, {size}, cudaMemcpyDeviceToDevice, stream, false);
  });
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
