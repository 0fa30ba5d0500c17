// The runtime's calls that allocate, free and pin memory, and its memory pools.

#include <cuda_runtime_api.h>

#include <algorithm>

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

void trim(Pool& pool, std::uint64_t kept) {
  pool.reserved = std::max(pool.used, std::min(pool.reserved, kept));
}

// Its room can be had again at once, though its bytes last until earlier work has used them.
Allocation& give_up(Machine& machine, const void* pointer, bool pinned) {
  Allocation* const allocation = machine.memory.find(address_of(pointer));
  if (allocation == nullptr || allocation->pointer() != pointer || allocation->freed ||
      !allocation->storage || (allocation->device == kHost) != pinned) {
    fail(cudaErrorInvalidValue, "{} was not allocated in this way, or is already freed", pointer);
  }
  (pinned ? machine.pinned_in_use : machine.device(allocation->device).bytes_in_use) -=
      allocation->size;
  if (Pool* const pool = allocation->pool) {
    pool->used -= allocation->size;
    trim(*pool, pool->release_threshold);
  }
  allocation->freed = true;
  return *allocation;
}

Pool& find_pool(Machine& machine, cudaMemPool_t handle) {
  for (Device& device : machine.devices) {
    for (Pool& pool : device.pools) {
      if (static_cast<void*>(&pool) == handle && !pool.destroyed) return pool;
    }
  }
  fail(cudaErrorInvalidValue, "the memory pool does not exist");
}

std::uint64_t& pool_attribute(Pool& pool, cudaMemPoolAttr attribute) {
  switch (attribute) {
    case cudaMemPoolAttrReleaseThreshold: return pool.release_threshold;
    case cudaMemPoolAttrReservedMemCurrent: return pool.reserved;
    case cudaMemPoolAttrReservedMemHigh: return pool.most_reserved;
    case cudaMemPoolAttrUsedMemCurrent: return pool.used;
    case cudaMemPoolAttrUsedMemHigh: return pool.most_used;
    default: unsupported("memory pool attribute {}", static_cast<int>(attribute));
  }
}

void* allocate_in_order(Machine& machine, Pool& pool, std::size_t size, Stream& stream) {
  if (size == 0) return nullptr;
  Allocation& allocation = allocate(machine, pool.device, size);
  allocation.ready = false;
  allocation.pool = &pool;
  pool.used += size;
  pool.reserved = std::max(pool.reserved, pool.used);
  pool.most_used = std::max(pool.most_used, pool.used);
  pool.most_reserved = std::max(pool.most_reserved, pool.reserved);
  machine.streams.enqueue(stream, [&machine, device = pool.device, at = allocation.address] {
    machine.memory.check(device, at, 1).ready = true;
    return true;
  });
  return allocation.pointer();
}

cudaMemoryType type_of(const Allocation* allocation) {
  if (allocation == nullptr) return cudaMemoryTypeUnregistered;
  return allocation->device == kHost ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
}

}  // namespace

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return call(__func__, [&](Machine& machine) {
    *free = machine.settings.memory - machine.current_device().bytes_in_use;
    // What a pool keeps does not count as free, though any allocation of this process can have it.
    for (const Pool& pool : machine.current_device().pools) {
      *free -= std::min(*free, pool.reserved - pool.used);
    }
    *total = machine.settings.memory;
  });
}

cudaError_t cudaMalloc(void** pointer, std::size_t size) {
  return call(__func__, [&](Machine& machine) {
    machine.current_device();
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
    *pointer = allocate_in_order(machine, machine.device(queue.device).pools.front(), size, queue);
  });
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, std::size_t size, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  return call(__func__, [&](Machine& machine) {
    *pointer = nullptr;
    *pointer = allocate_in_order(machine, find_pool(machine, pool), size, machine.stream(stream));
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
    if (size > machine.settings.pinned_memory - machine.pinned_in_use) {
      throw Refusal{cudaErrorMemoryAllocation};
    }
    *pointer = size == 0 ? nullptr : machine.memory.allocate(kHost, size).pointer();
    machine.pinned_in_use += size;
    machine.counters.bytes_pinned += size;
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

cudaError_t cudaHostRegister(void* pointer, std::size_t size, unsigned /*flags*/) {
  return call(__func__, [&](Machine& machine) {
    machine.current_device();
    if (pointer == nullptr || size == 0 || Memory::is_device_address(address_of(pointer))) {
      throw Refusal{cudaErrorInvalidValue};
    }
    if (!machine.memory.pin(pointer, size)) throw Refusal{cudaErrorHostMemoryAlreadyRegistered};
  });
}

// It does not wait, so work that still needs the memory faults.
cudaError_t cudaHostUnregister(void* pointer) {
  return call(__func__, [&](Machine& machine) {
    const Allocation* const allocation = machine.memory.find(address_of(pointer));
    if (allocation == nullptr || allocation->pointer() != pointer || allocation->storage) {
      throw Refusal{cudaErrorHostMemoryNotRegistered};
    }
    machine.memory.erase(address_of(pointer));
  });
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned /*flags*/) {
  return call(__func__, [&](Machine& machine) {
    if (type_of(machine.memory.find(address_of(on_host))) != cudaMemoryTypeHost) {
      throw Refusal{cudaErrorInvalidValue};
    }
    *on_device = on_host;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return call(__func__, [&](Machine& machine) {
    const Allocation* const allocation = machine.memory.find(address_of(pointer));
    *attributes = {.type = type_of(allocation), .device = cudaInvalidDeviceId};
    if (allocation == nullptr) return;
    const bool on_host = allocation->device == kHost;
    attributes->device = on_host ? host_thread().device : allocation->device;
    attributes->devicePointer = const_cast<void*>(pointer);
    if (on_host) attributes->hostPointer = attributes->devicePointer;
  });
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  return call(__func__, [&](Machine& machine) {
    *pool = reinterpret_cast<cudaMemPool_t>(&machine.device(device).pools.front());
  });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return call(__func__, [&](Machine& machine) {
    if (properties->allocType != cudaMemAllocationTypePinned ||
        properties->location.type != cudaMemLocationTypeDevice || properties->maxSize != 0) {
      unsupported("pools other than of pinned device memory with no largest size");
    }
    std::list<Pool>& pools = machine.device(properties->location.id).pools;
    pools.push_back({.device = properties->location.id});
    *pool = reinterpret_cast<cudaMemPool_t>(&pools.back());
  });
}

// As in CUDA, its allocations last until they are freed.
cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  return call(__func__, [&](Machine& machine) {
    Pool& found = find_pool(machine, pool);
    if (&found == &machine.device(found.device).pools.front()) {
      fail(cudaErrorInvalidValue, "the default pool cannot be destroyed");
    }
    found.destroyed = true;
    found.release_threshold = 0;
    trim(found, 0);
  });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return call(__func__, [&](Machine& machine) {
    const std::uint64_t wanted = *static_cast<const std::uint64_t*>(value);
    const bool resets_peak = wanted == 0 && (attribute == cudaMemPoolAttrReservedMemHigh ||
                                             attribute == cudaMemPoolAttrUsedMemHigh);
    std::uint64_t& setting = pool_attribute(find_pool(machine, pool), attribute);
    if (attribute != cudaMemPoolAttrReleaseThreshold && !resets_peak) {
      fail(cudaErrorInvalidValue, "this attribute of a pool cannot be set to {}", wanted);
    }
    setting = wanted;
  });
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return call(__func__, [&](Machine& machine) {
    *static_cast<std::uint64_t*>(value) = pool_attribute(find_pool(machine, pool), attribute);
  });
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, std::size_t kept) {
  return call(__func__, [&](Machine& machine) { trim(find_pool(machine, pool), kept); });
}
