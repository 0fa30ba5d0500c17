#pragma once

#include <driver_types.h>
#include <fmt/core.h>

#include <cstdio>
#include <stdexcept>
#include <string>
#include <utility>

namespace gpu_simulator {

// A broken rule, or something that the simulator cannot do. It becomes a device's sticky error.
struct Fault : std::runtime_error {
  Fault(cudaError_t error, const std::string& message) : runtime_error(message), code(error) {}

  cudaError_t code;
};

// An answer that real CUDA gives a correct program too. It is not printed and does not stick.
struct Refusal : std::exception {
  explicit Refusal(cudaError_t error) : code(error) {}

  cudaError_t code;
};

template <class... Args>
[[noreturn]] void fail(cudaError_t code, fmt::format_string<Args...> format, Args&&... args) {
  throw Fault(code, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... args) {
  fail(cudaErrorNotSupported, "the simulator does not support {}",
       fmt::format(format, std::forward<Args>(args)...));
}

inline void report(const std::string& message) {
  std::fputs(("gpu simulator: " + message + "\n").c_str(), stderr);
}

}  // namespace gpu_simulator
