#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "gpu_simulator/base/fault.h"
#include "gpu_simulator/nccl/api.h"
#include "gpu_simulator/runtime/machine.h"

namespace gpu_simulator::nccl {

struct Failure : std::exception {
  explicit Failure(ncclResult_t error) : code(error) {}

  ncclResult_t code;
};

// What ncclGetLastError gives. Like all of NCCL's state here, it is under the machine's lock.
std::string& last_error();

// For what a correct program may meet too.
[[noreturn]] void refuse(ncclResult_t code, const std::string& message);

// For a broken rule. It is printed, since the caller may well go on without NCCL and hide it.
template <class... Args>
[[noreturn]] void misuse(ncclResult_t code, fmt::format_string<Args...> format, Args&&... args) {
  const std::string message = fmt::format(format, std::forward<Args>(args)...);
  report("NCCL: " + message);
  refuse(code, message);
}

// Runs `action`, and returns what it throws as NCCL's result.
template <class Action>
ncclResult_t attempt(Action action) {
  try {
    action();
    return ncclSuccess;
  } catch (const Failure& failure) {
    return failure.code;
  } catch (const Fault& fault) {
    report("NCCL: " + (last_error() = fault.what()));
  } catch (const Refusal& refusal) {
    last_error() = fmt::format("CUDA failed: {}", cudaGetErrorString(refusal.code));
  }
  return ncclUnhandledCudaError;
}

}  // namespace gpu_simulator::nccl
