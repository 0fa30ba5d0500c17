#include "gpu_simulator/tests/support.h"

#include <unistd.h>

#include <cstdlib>

namespace gpu_simulator {

void Simulated::SetUp() {
  std::vector<std::string> names = {"CUDA_VISIBLE_DEVICES", "NCCL_HOSTID"};
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (text.starts_with("TREERING_SIMULATED_")) names.push_back(text.substr(0, text.find('=')));
  }
  for (const std::string& name : names) ::unsetenv(name.c_str());
  restart_with("TREERING_SIMULATED_GPUS", "4");
}

void restart_with(const std::string& name, const std::string& value) {
  ::setenv(name.c_str(), value.c_str(), 1);
  restart();
}

testing::AssertionResult faults(const std::function<void()>& action, cudaError_t code,
                                const std::vector<std::string>& parts) {
  testing::internal::CaptureStderr();
  action();
  const cudaError_t result = cudaDeviceSynchronize();
  const std::string printed = testing::internal::GetCapturedStderr();
  if (result == code) return mentions(printed, parts);
  return testing::AssertionFailure() << "got " << cudaGetErrorName(result) << "\n" << printed;
}

testing::AssertionResult mentions(const std::string& text, const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    if (text.find(part) != std::string::npos) continue;
    return testing::AssertionFailure() << "'" << part << "' is not in:\n" << text;
  }
  return testing::AssertionSuccess();
}

int wrong_seeds(const std::function<bool()>& is_right) {
  int wrong = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    restart_with("TREERING_SIMULATED_SEED", std::to_string(seed));
    if (!is_right()) ++wrong;
  }
  return wrong;
}

cudaStream_t make_stream(unsigned flags) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

cudaEvent_t make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  return event;
}

int* pinned_int(int value) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, sizeof value));
  return new (memory) int(value);
}

}  // namespace gpu_simulator
