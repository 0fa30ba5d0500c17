#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "gpu_simulator/control.h"
#include "gpu_simulator/tests/device_array.h"

namespace gpu_simulator {

// Each test starts on a fresh machine with four GPUs, whatever the caller's environment says.
class Simulated : public testing::Test {
 protected:
  void SetUp() override;
};

// Sets a variable, and restarts the simulator so that it counts.
void restart_with(const std::string& name, const std::string& value);

// Whether `action`, or the work that it leaves on the current device, fails with `code` and prints
// all of `parts`.
testing::AssertionResult faults(const std::function<void()>& action, cudaError_t code,
                                const std::vector<std::string>& parts);

testing::AssertionResult mentions(const std::string& text, const std::vector<std::string>& parts);

inline constexpr int kSeeds = 20;

// Under how many of `kSeeds` seeds `is_right` returns false.
int wrong_seeds(const std::function<bool()>& is_right);

// These last until the next restart.
cudaStream_t make_stream(unsigned flags = cudaStreamNonBlocking);
cudaEvent_t make_event();
int* pinned_int(int value);

}  // namespace gpu_simulator
