#pragma once

// The simulated devices of this process. One lock guards them, and no thread sleeps with it held.

#include <driver_types.h>
#include <unistd.h>

#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "gpu_simulator/base/memory.h"
#include "gpu_simulator/base/settings.h"
#include "gpu_simulator/control.h"
#include "gpu_simulator/interpreter/scheduler.h"
#include "gpu_simulator/runtime/kernels.h"
#include "gpu_simulator/runtime/streams.h"

namespace gpu_simulator {

inline constexpr int kMaxThreads = 1024;
inline constexpr int kDefaultShared = 48 << 10;
inline constexpr dim3 kMaxBlock = {1024, 1024, 64};
inline constexpr dim3 kMaxGrid = {0x7FFFFFFF, 65535, 65535};

// A stream-ordered memory pool. It only keeps accounts: freed addresses are not used again.
struct Pool {
  int device = 0;
  bool destroyed = false;
  std::uint64_t release_threshold = 0;
  std::uint64_t used = 0;
  std::uint64_t reserved = 0;
  std::uint64_t most_used = 0;
  std::uint64_t most_reserved = 0;
};

struct Device {
  Stream* default_stream = nullptr;
  std::map<std::thread::id, Stream*> per_thread_streams;
  std::list<Pool> pools;            // the first is the default pool
  cudaError_t error = cudaSuccess;  // sticky
  std::uint64_t bytes_in_use = 0;
  std::map<const Kernel*, std::size_t> dynamic_shared_limits;
};

struct Event {
  int device = 0;
  bool timed = false;
  std::vector<Mark> recorded;                  // empty, or the last record
  std::shared_ptr<std::uint64_t> nanoseconds;  // when the stream reached the last record
};

// The calling thread's own state.
struct HostThread {
  int device = 0;
  bool has_context = false;  // until then, device 0 counts as current
  cudaError_t last_error = cudaSuccess;
};

HostThread& host_thread();

class Machine {
 public:
  Machine();

  // These refuse with the device's sticky error, if it has one.
  Device& device(int index);
  Device& current_device();  // which it opens, as the first call that needs a context does
  Stream& stream(cudaStream_t handle);

  // Prints the fault, and makes it stick to the device.
  void condemn(int index, const Fault& fault);

  // Runs work until `marks` are reached, however long a collective hangs.
  void wait(const std::vector<Mark>& marks);

  // Runs work as far as it can go, or by chance not at all. Returns whether `marks` are reached.
  bool query(const std::vector<Mark>& marks);

  const pid_t process = ::getpid();
  const Settings settings = read_settings();
  Chance chance{settings.seed};
  Memory memory{chance};
  Streams streams;
  Scheduler scheduler{settings.multiprocessors};
  Counters counters;
  std::uint64_t pinned_in_use = 0;  // the bytes from cudaHostAlloc that are not yet freed
  bool counts_kernels = false;
  std::map<std::string, KernelCounts> kernel_counts;
  std::vector<Device> devices;
  std::map<const void*, std::unique_ptr<Event>> events;

 private:
  void observe(const std::vector<Mark>& marks);
};

// Runs `action` under the lock.
void with_machine(const std::function<void(Machine&)>& action);

// The same for an entry point of the runtime: it needs a driver and a device, and what `action`
// throws becomes the result and the thread's last error.
cudaError_t call(const char* name, const std::function<void(Machine&)>& action);

}  // namespace gpu_simulator
