#pragma once

// Device memory and pinned host memory. A device address lies in a range that the host cannot
// touch, far from its neighbours, and is not soon used again. The bytes are kept elsewhere.

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "gpu_simulator/base/chance.h"

namespace gpu_simulator {

inline constexpr int kHost = -1;

inline std::uint64_t address_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

struct Pool;

struct Allocation {
  std::uint64_t address = 0;
  std::size_t size = 0;
  int device = kHost;
  std::byte* data = nullptr;
  Storage storage;  // empty for host memory that the program has registered
  Pool* pool = nullptr;
  bool ready = true;   // false until its stream reaches cudaMallocAsync
  bool freed = false;  // true from cudaFreeAsync until its stream reaches that

  void* pointer() const;
};

class Memory {
 public:
  explicit Memory(Chance& chance) : chance_(chance) {}

  Allocation& allocate(int device, std::size_t size);
  // Makes the program's own host memory count as pinned. Returns false if any of it already does.
  bool pin(void* pointer, std::size_t size);
  void erase(std::uint64_t address) { allocations_.erase(address); }

  static bool is_device_address(std::uint64_t address);

  // The allocation that holds this byte, or null.
  Allocation* find(std::uint64_t address);

  // The allocation that holds all of these bytes, and is `device`'s or pinned. Else it faults.
  Allocation& check(int device, std::uint64_t address, std::size_t size);

  // The same for work that runs now, so the allocation must be ready too.
  Allocation& access(int device, std::uint64_t address, std::size_t size);
  std::span<std::byte> bytes(int device, const void* pointer, std::size_t size);

 private:
  std::uint64_t free_address(std::size_t size);
  std::string describe_stray(std::uint64_t address) const;

  Chance& chance_;
  std::map<std::uint64_t, Allocation> allocations_;
  std::uint64_t next_offset_ = 0;
};

}  // namespace gpu_simulator
