#pragma once

// Whether the kernels of a build can run on a GPU. Deciding it from numbers opens no GPU.

#include <string>
#include <vector>

namespace treering::gpu {

// A compute capability is written 90 for 9.0, and a version of CUDA 13010 for 13.1.
struct DeviceCode {
  std::vector<int> machine_code;  // each also runs on later GPUs of its major version
  std::vector<int> ptx;           // the driver compiles each for that GPU or any later one
  int cuda_version = 0;           // of the compiler

  std::string describe() const;

  // Why the kernels cannot run on that GPU, and what would help. Empty if they can.
  std::string obstacle(const std::string& name, int capability, int driver_version) const;
};

// "13.1"
std::string show_cuda_version(int version);

}  // namespace treering::gpu
