// The runtime's calls that allocate and free.

#include <cuda_runtime_api.h>

#include "gpu_simulator/runtime/machine.h"

using namespace gpu_simulator;

namespace {

Allocation& allocate(Machine& machine, int index, std::size_t size) {
  Device& device = machine.device(index);
  if (size > machine.settings.memory - device.bytes_in_use) {
    throw Refusal{cudaErrorMemoryAllocation};
  }
  Allocation& allocation = machine.memory.allocate(index, size);
  device.bytes_in_use += size;
  ++machine.counters.allocations;
  return allocation;
}

// Its room can be had again at once, though its bytes last until earlier work has used them.
Allocation& give_up(Machine& machine, const void* pointer, bool pinned) {
  Allocation* const allocation = machine.memory.find(address_of(pointer));
  if (allocation == nullptr || allocation->pointer() != pointer || allocation->freed ||
      (allocation->device == kHost) != pinned) {
    fail(cudaErrorInvalidValue, "{} was not allocated in this way, or is already freed", pointer);
  }
  if (!pinned) machine.device(allocation->device).bytes_in_use -= allocation->size;
  allocation->freed = true;
  return *allocation;
}

}  // namespace

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return call(__func__, [&](Machine& machine) {
    *free = machine.settings.memory - machine.current_device().bytes_in_use;
    *total = machine.settings.memory;
  });
}

cudaError_t cudaMalloc(void** pointer, std::size_t size) {
  return call(__func__, [&](Machine& machine) {
    *pointer = size == 0 ? nullptr : allocate(machine, host_thread().device, size).pointer();
  });
}

cudaError_t cudaFree(void* pointer) {
  return call(__func__, [&](Machine& machine) {
    machine.current_device();
    if (pointer == nullptr) return;
    machine.wait(machine.streams.ends(give_up(machine, pointer, false).device));
    machine.memory.erase(address_of(pointer));
  });
}

cudaError_t cudaMallocAsync(void** pointer, std::size_t size, cudaStream_t stream) {
  return call(__func__, [&](Machine& machine) {
    Stream& queue = machine.stream(stream);
    *pointer = nullptr;
    if (size == 0) return;
    Allocation& allocation = allocate(machine, queue.device, size);
    allocation.ready = false;
    *pointer = allocation.pointer();
    machine.streams.enqueue(queue, [&machine, device = queue.device, at = allocation.address] {
      machine.memory.check(device, at, 1).ready = true;
      return true;
    });
  });
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return call(__func__, [&](Machine& machine) {
    Stream& queue = machine.stream(stream);
    if (pointer == nullptr) return;
    machine.memory.check(queue.device, give_up(machine, pointer, false).address, 1);
    machine.streams.enqueue(queue, [&machine, device = queue.device, pointer] {
      machine.memory.erase(machine.memory.access(device, address_of(pointer), 1).address);
      return true;
    });
  });
}

cudaError_t cudaHostAlloc(void** pointer, std::size_t size, unsigned /*flags*/) {
  return call(__func__, [&](Machine& machine) {
    machine.current_device();
    *pointer = size == 0 ? nullptr : machine.memory.allocate(kHost, size).pointer();
  });
}

cudaError_t cudaMallocHost(void** pointer, std::size_t size) {
  return cudaHostAlloc(pointer, size, cudaHostAllocDefault);
}

cudaError_t cudaFreeHost(void* pointer) {
  return call(__func__, [&](Machine& machine) {
    if (pointer == nullptr) return;
    give_up(machine, pointer, true);
    machine.wait(machine.streams.ends(host_thread().device));
    machine.memory.erase(address_of(pointer));
  });
}
