// The runtime's calls on kernels, and those that nvcc writes for <<<...>>>.

#include <cuda_runtime_api.h>

#include <algorithm>

#include "gpu_simulator/interpreter/profile.h"
#include "gpu_simulator/runtime/machine.h"

using namespace gpu_simulator;

namespace {

struct Configuration {
  dim3 grid;
  dim3 block;
  std::size_t shared;
  cudaStream_t stream;
};

thread_local std::vector<Configuration> configurations;

std::size_t dynamic_shared_limit(Machine& machine, Kernel& kernel) {
  const auto& limits = machine.current_device().dynamic_shared_limits;
  const auto raised = limits.find(&kernel);
  if (raised != limits.end()) return raised->second;
  return kDefaultShared - kernel.program(machine.settings).bytes_in(Space::kShared);
}

bool within(dim3 size, dim3 limit) {
  return volume(size) != 0 && size.x <= limit.x && size.y <= limit.y && size.z <= limit.z;
}

void check_limits(Machine& machine, Kernel& kernel, const Launch& launch, const Stream& stream) {
  const dim3 grid = launch.grid;
  const dim3 block = launch.block;
  if (stream.device != host_thread().device) {
    fail(cudaErrorInvalidResourceHandle,
         "the stream belongs to device {}, but device {} is current\n  in kernel {}", stream.device,
         host_thread().device, kernel.name());
  }
  if (!within(grid, kMaxGrid)) {
    fail(cudaErrorInvalidConfiguration, "a grid cannot be {} x {} x {}\n  in kernel {}", grid.x,
         grid.y, grid.z, kernel.name());
  }
  if (!within(block, kMaxBlock) || volume(block) > kernel.program(machine.settings).max_threads) {
    fail(cudaErrorInvalidConfiguration,
         "a block of at most {} threads cannot be {} x {} x {}\n  in kernel {}",
         kernel.program(machine.settings).max_threads, block.x, block.y, block.z, kernel.name());
  }
  if (launch.dynamic_shared > dynamic_shared_limit(machine, kernel)) {
    fail(cudaErrorInvalidValue,
         "{} bytes of dynamic shared memory are over this device's limit of {}\n  in kernel {}",
         launch.dynamic_shared, dynamic_shared_limit(machine, kernel), kernel.name());
  }
}

void enqueue(Machine& machine, Kernel& kernel, Launch launch, Stream& stream) {
  const bool doomed = ++machine.counters.launches == machine.settings.failing_launch;
  machine.streams.enqueue(
      stream, [&machine, &kernel, launch = std::move(launch), device = stream.device, doomed,
               counted = machine.counts_kernels] {
        std::optional<Profile> profile;
        if (counted) profile.emplace(machine.kernel_counts[kernel.short_name()]);
        try {
          if (doomed) fail(cudaErrorLaunchFailure, "TREERING_SIMULATED_FAIL_LAUNCH chose this one");
          machine.scheduler.run({kernel.program(machine.settings), machine.memory, machine.chance,
                                 machine.counters, device, profile ? &*profile : nullptr},
                                launch);
        } catch (const Fault& fault) {
          fail(fault.code, "{}\n  in kernel {}", fault.what(), kernel.name());
        }
        return true;
      });
}

}  // namespace

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             std::size_t shared, cudaStream_t stream) {
  return call(__func__, [&](Machine& machine) {
    Stream& queue = machine.stream(stream);
    Kernel& kernel = find_kernel(function);
    const Program& program = kernel.program(machine.settings);
    Launch launch{grid, block, shared, {}, machine.settings.step_limit};
    check_limits(machine, kernel, launch, queue);
    for (std::size_t i = 0; i < program.parameters; ++i) {
      const auto* const bytes = static_cast<const std::byte*>(arguments[i]);
      launch.arguments.emplace_back(bytes, bytes + program.variables[i].size);
    }
    enqueue(machine, kernel, std::move(launch), queue);
  });
}

// Unoptimised CUB names this in every launch, though few of its algorithms call it.
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* /*config*/, const void* /*function*/,
                                void** /*arguments*/) {
  return call(__func__, [](Machine&) { unsupported("launches with attributes"); });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  return call(__func__, [&](Machine& machine) {
    Kernel& kernel = find_kernel(function);
    const Program& program = kernel.program(machine.settings);
    *attributes = {};
    attributes->sharedSizeBytes = program.bytes_in(Space::kShared);
    attributes->localSizeBytes = program.bytes_in(Space::kLocal);
    attributes->maxThreadsPerBlock = static_cast<int>(program.max_threads);
    attributes->ptxVersion = kernel.architecture(machine.settings);
    attributes->binaryVersion = machine.settings.capability;
    attributes->maxDynamicSharedSizeBytes = static_cast<int>(dynamic_shared_limit(machine, kernel));
  });
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return call(__func__, [&](Machine& machine) {
    if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout) return;  // only a hint
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) {
      unsupported("function attribute {}", static_cast<int>(attribute));
    }
    Kernel& kernel = find_kernel(function);
    const std::size_t room = static_cast<std::size_t>(machine.settings.shared_memory) -
                             kernel.program(machine.settings).bytes_in(Space::kShared);
    const auto wanted = static_cast<std::size_t>(value);
    if (wanted > room) {
      fail(cudaErrorInvalidValue,
           "{} bytes of dynamic shared memory are over the {} that are left\n  in kernel {}", value,
           room, kernel.name());
    }
    machine.current_device().dynamic_shared_limits[&kernel] = wanted;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* function,
                                                                   int threads, std::size_t shared,
                                                                   unsigned /*flags*/) {
  return call(__func__, [&](Machine& machine) {
    Kernel& kernel = find_kernel(function);
    const bool fits = std::cmp_less_equal(threads, kernel.program(machine.settings).max_threads) &&
                      shared <= dynamic_shared_limit(machine, kernel);
    *blocks = fits ? 1 : 0;
  });
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): nvcc calls these.
extern "C" {

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared,
                                     cudaStream_t stream) {
  configurations.push_back({grid, block, shared, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared, void* stream) {
  if (configurations.empty()) return host_thread().last_error = cudaErrorMissingConfiguration;
  const Configuration last = configurations.back();
  configurations.pop_back();
  *grid = last.grid;
  *block = last.block;
  *shared = last.shared;
  *static_cast<cudaStream_t*>(stream) = last.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void*>(function));
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               std::size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
