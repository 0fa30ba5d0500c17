#include "gpu_simulator/base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <string_view>

#include "gpu_simulator/base/fault.h"

namespace gpu_simulator {
namespace {

constexpr std::uint64_t kRangeBytes = std::uint64_t{1} << 38;
constexpr std::uint64_t kGap = std::uint64_t{1} << 20;
constexpr std::uint64_t kAlignment = 256;

std::atomic<std::uint64_t> range_begin = 0;
struct sigaction earlier_handler;

void on_bad_access(int signal, siginfo_t* info, void* /*context*/) {
  if (Memory::is_device_address(address_of(info->si_addr))) {
    constexpr std::string_view kMessage = "gpu simulator: the host touched device memory\n";
    [[maybe_unused]] const auto written = ::write(STDERR_FILENO, kMessage.data(), kMessage.size());
    std::abort();
  }
  // The access is tried again on return, and then meets the earlier handler.
  ::sigaction(signal, &earlier_handler, nullptr);
  if (info->si_code <= 0) std::raise(signal);  // it was sent, and no access will repeat it
}

void reserve_range() {
  if (range_begin != 0) return;
  const void* const range =
      ::mmap(nullptr, kRangeBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (range == MAP_FAILED) fail(cudaErrorOperatingSystem, "the host has too few addresses");
  range_begin = address_of(range);
  struct sigaction handler{};
  handler.sa_sigaction = on_bad_access;
  handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
  ::sigaction(SIGSEGV, &handler, &earlier_handler);
}

}  // namespace

void* Allocation::pointer() const {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

bool Memory::is_device_address(std::uint64_t address) {
  return range_begin != 0 && address - range_begin < kRangeBytes;
}

// Goes round the range, stepping over what is in use.
std::uint64_t Memory::free_address(std::size_t size) {
  reserve_range();
  const std::uint64_t span = (size + kAlignment - 1) / kAlignment * kAlignment + 2 * kGap;
  for (std::size_t tries = 0; tries <= 2 * allocations_.size(); ++tries) {
    if (next_offset_ + span > kRangeBytes) next_offset_ = 0;
    const std::uint64_t begin = range_begin + next_offset_;
    const auto next = allocations_.lower_bound(begin);
    if (next == allocations_.end() || next->first >= begin + span) {
      next_offset_ += span - kGap;
      return begin + kGap;
    }
    next_offset_ = (next->first + next->second.size - range_begin + kAlignment) & -kAlignment;
  }
  unsupported("more than {} GiB of device addresses", kRangeBytes >> 30);
}

Allocation& Memory::allocate(int device, std::size_t size) {
  Storage storage = chance_.allocate(size);
  const std::uint64_t address = device == kHost ? address_of(storage.get()) : free_address(size);
  return allocations_[address] = {address, size, device, storage.get(), std::move(storage)};
}

bool Memory::pin(void* pointer, std::size_t size) {
  const std::uint64_t address = address_of(pointer);
  const auto next = allocations_.lower_bound(address);
  if (find(address) != nullptr || (next != allocations_.end() && next->first - address < size)) {
    return false;
  }
  allocations_[address] = {address, size, kHost, static_cast<std::byte*>(pointer)};
  return true;
}

Allocation* Memory::find(std::uint64_t address) {
  auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return nullptr;
  Allocation& allocation = (--after)->second;
  return address - allocation.address < allocation.size ? &allocation : nullptr;
}

std::string Memory::describe_stray(std::uint64_t address) const {
  if (!is_device_address(address)) return "in neither device memory nor pinned memory";
  auto near = allocations_.upper_bound(address + kGap / 2);
  if (near != allocations_.begin()) {
    const Allocation& allocation = (--near)->second;
    if (address < allocation.address + allocation.size + kGap / 2) {
      return fmt::format("out of bounds, at offset {} of an allocation of {} bytes",
                         static_cast<std::int64_t>(address - allocation.address), allocation.size);
    }
  }
  return "freed, or far out of bounds";
}

Allocation& Memory::check(int device, std::uint64_t address, std::size_t size) {
  Allocation* const allocation = find(address);
  if (allocation == nullptr || size > allocation->address + allocation->size - address) {
    fail(cudaErrorIllegalAddress, "{} bytes at {:#x} are {}", size, address,
         allocation == nullptr || allocation->device != kHost ? describe_stray(address)
                                                              : "out of bounds of pinned memory");
  }
  if (allocation->device != device && allocation->device != kHost) {
    fail(cudaErrorIllegalAddress, "{:#x} belongs to device {}, not to device {}", address,
         allocation->device, device);
  }
  return *allocation;
}

Allocation& Memory::access(int device, std::uint64_t address, std::size_t size) {
  Allocation& allocation = check(device, address, size);
  if (!allocation.ready) {
    fail(cudaErrorIllegalAddress, "{:#x} is used before its stream has allocated it", address);
  }
  return allocation;
}

std::span<std::byte> Memory::bytes(int device, const void* pointer, std::size_t size) {
  const Allocation& allocation = access(device, address_of(pointer), size);
  return {allocation.data + (address_of(pointer) - allocation.address), size};
}

}  // namespace gpu_simulator
