#include "gpu_simulator/runtime/machine.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <chrono>
#include <thread>

namespace gpu_simulator {
namespace {

using std::chrono::microseconds;

std::mutex machine_lock;
Machine* machine = nullptr;  // it outlives static objects, whose destructors may call CUDA

void sleep_unlocked(microseconds time) {
  machine_lock.unlock();
  std::this_thread::sleep_for(time);
  machine_lock.lock();
}

bool reached(const std::vector<Mark>& marks) { return std::ranges::all_of(marks, &Mark::reached); }

}  // namespace

HostThread& host_thread() {
  thread_local HostThread state;
  return state;
}

Machine::Machine()
    : streams(chance, [this](int index, const Fault& fault) { condemn(index, fault); }),
      devices(settings.gpus.size()) {
  for (std::size_t i = 0; i < devices.size(); ++i) {
    devices[i].default_stream = &streams.create(static_cast<int>(i), Stream::Kind::kDefault);
    devices[i].pools.push_back({.device = static_cast<int>(i)});
  }
}

Device& Machine::device(int index) {
  if (static_cast<std::size_t>(index) >= devices.size()) throw Refusal{cudaErrorInvalidDevice};
  Device& found = devices[static_cast<std::size_t>(index)];
  if (found.error != cudaSuccess) throw Refusal{found.error};
  return found;
}

Device& Machine::current_device() {
  host_thread().has_context = true;
  counters.open_devices |= std::uint64_t{1} << host_thread().device;
  return device(host_thread().device);
}

Stream& Machine::stream(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy) return *current_device().default_stream;
  if (handle == cudaStreamPerThread) {
    Stream*& own = current_device().per_thread_streams[std::this_thread::get_id()];
    if (own == nullptr) own = &streams.create(host_thread().device, Stream::Kind::kBlocking);
    return *own;
  }
  Stream* const found = streams.find(handle);
  if (found == nullptr) fail(cudaErrorInvalidResourceHandle, "the stream does not exist");
  device(found->device);
  return *found;
}

void Machine::condemn(int index, const Fault& fault) {
  report(fmt::format("{}\n  on device {}, with TREERING_SIMULATED_SEED={}", fault.what(), index,
                     settings.seed));
  cudaError_t& error = devices.at(static_cast<std::size_t>(index)).error;
  if (error == cudaSuccess) error = fault.code;
  streams.drop_work(index);
}

void Machine::observe(const std::vector<Mark>& marks) {
  bool news = false;
  for (const Mark& mark : marks) {
    device(mark.stream->device);
    news |= mark.count > mark.stream->known_finished;
    mark.stream->known_finished = std::max(mark.stream->known_finished, mark.count);
  }
  if (news) ++counters.synchronisations;
}

void Machine::wait(const std::vector<Mark>& marks) {
  microseconds pause{20};
  do {
    if (streams.advance(marks) || reached(marks)) continue;
    sleep_unlocked(pause);
    pause = std::min(pause + pause / 4, microseconds{2000});
  } while (!reached(marks));
  observe(marks);
}

bool Machine::query(const std::vector<Mark>& marks) {
  if (!reached(marks) && chance.below(4) == 0) return false;
  while (streams.advance(marks) && !reached(marks)) {
  }
  if (!reached(marks)) {
    sleep_unlocked(microseconds{20});  // or a loop that polls would starve the other threads
    return false;
  }
  observe(marks);
  return true;
}

void with_machine(const std::function<void(Machine&)>& action) {
  const std::scoped_lock lock(machine_lock);
  if (machine == nullptr) machine = new Machine;
  action(*machine);
}

cudaError_t call(const char* name, const std::function<void(Machine&)>& action) {
  cudaError_t result = cudaSuccess;
  with_machine([&](Machine& locked) {
    try {
      if (locked.process != ::getpid()) {
        report(fmt::format("{}: CUDA was used before this process was forked", name));
        throw Refusal{cudaErrorInitializationError};
      }
      // Any driver of the runtime's major version will do.
      if (locked.settings.driver / 1000 < CUDART_VERSION / 1000) {
        throw Refusal{cudaErrorInsufficientDriver};
      }
      if (locked.devices.empty()) throw Refusal{cudaErrorNoDevice};
      action(locked);
    } catch (const Refusal& refusal) {
      result = refusal.code;
    } catch (const Fault& fault) {
      result = fault.code;
      locked.condemn(host_thread().device, {result, fmt::format("{}: {}", name, fault.what())});
    }
  });
  if (result != cudaSuccess && result != cudaErrorNotReady) host_thread().last_error = result;
  return result;
}

Counters counters() {
  Counters totals;
  with_machine([&](Machine& locked) {
    totals = locked.counters;
    totals.thread_instructions = locked.scheduler.thread_instructions();
    for (const Device& device : locked.devices) totals.bytes_in_use += device.bytes_in_use;
  });
  return totals;
}

void restart() {
  const std::scoped_lock lock(machine_lock);
  delete std::exchange(machine, nullptr);
  host_thread() = {};
}

}  // namespace gpu_simulator
