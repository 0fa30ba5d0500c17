#pragma once

// What a test that is linked to the simulator can ask of it. See docs/simulator.md.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace gpu_simulator {

// Totals for the process, over all its devices and threads. Work counts when it is asked for, and
// what a kernel does counts when the kernel runs.
struct Counters {
  std::uint64_t launches = 0;
  // Calls that told the host that work is done which it did not yet know to be done. So a loop
  // that polls counts once, and a second wait for the same work does not count.
  std::uint64_t synchronisations = 0;
  // These two are the traffic on the bus: copies, and what kernels read and write in pinned memory.
  std::uint64_t bytes_to_device = 0;
  std::uint64_t bytes_to_host = 0;
  std::uint64_t bytes_on_device = 0;
  std::uint64_t bytes_between_devices = 0;
  std::uint64_t allocations = 0;  // of device memory
  std::uint64_t bytes_in_use = 0;
  std::uint64_t bytes_pinned = 0;  // by cudaHostAlloc, including those that have been freed since
  std::uint64_t open_devices = 0;  // a bit for each device on which the process has a context
  std::uint64_t collectives = 0;   // one for each rank's call
  std::uint64_t thread_instructions = 0;
};

Counters counters();

inline constexpr std::uint64_t kSectorBytes = 32;

// Loads from global memory, or stores to it. A request is one instruction of one warp.
struct Traffic {
  std::uint64_t requests = 0;
  // Summed over the requests: what would move if there were no cache. Bytes that several lanes of
  // a request ask for count once.
  std::uint64_t useful_bytes = 0;
  std::uint64_t sectors = 0;
  // Counted once in each launch: what would move if the cache held everything.
  std::uint64_t distinct_bytes = 0;
  std::uint64_t distinct_sectors = 0;
};

struct Atomics {
  std::uint64_t requests = 0;
  std::uint64_t operations = 0;  // one for each lane
  // Lanes whose address is that of an earlier lane in their request.
  std::uint64_t address_conflicts = 0;
  // For shared memory only: the passes over the 32 banks that requests need beyond the fewest
  // possible. Lanes with one address conflict in their bank too.
  std::uint64_t bank_conflicts = 0;
};

// Instructions are those of the PTX, which are more than the machine code has.
struct KernelCounts {
  std::uint64_t launches = 0;
  std::uint64_t warp_instructions = 0;
  std::uint64_t thread_instructions = 0;
  Traffic loads;
  Traffic stores;
  Atomics shared_atomics;
  Atomics global_atomics;
  // For each lane: arithmetic, comparisons and conversions.
  std::uint64_t double_operations = 0;
  std::uint64_t double_divisions = 0;  // those of them that are a division or a square root
};

// Whether launches from now on are counted, which makes them slower. Turning it on clears the
// counts. A launch adds to them when it runs, so wait for it before reading them.
void count_kernels(bool on);

// By the kernel's name without namespaces and parameters, as in `gather<float>`.
std::map<std::string, KernelCounts> kernel_counts();

// The sum over the kernels whose names start with `prefix`.
KernelCounts kernel_counts(std::string_view prefix);

std::string describe_kernel_counts();

// Forgets all memory, streams, events, errors and counts, and reads the environment again. No
// other thread may be using CUDA, and no NCCL communicator may be left.
void restart();

}  // namespace gpu_simulator
