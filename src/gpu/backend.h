#pragma once

// All that the rest of the program needs of CUDA, in plain types. cuda/ implements it, and absent/
// stands in where there is no nvcc.

#include <memory>
#include <string>
#include <vector>

#include "base/threads.h"
#include "collective/group.h"
#include "gpu/placement.h"
#include "gpu/transport.h"
#include "gpu/tuning.h"
#include "learn/device.h"

namespace treering::gpu {

struct Inventory {
  std::vector<GpuInfo> gpus;  // those that this build can use
  std::string problem;        // why there are none
};

Inventory find_gpus();

// Loads NCCL. Returns why it cannot be used, or nothing if it can.
std::string load_nccl();

// For the user.
std::string describe_build();
std::string describe_driver();
std::string describe_nccl();

// One worker's GPUs. It must outlive the devices that it makes.
class Backend {
 public:
  virtual ~Backend() = default;

  // The worker's rows are shared out evenly.
  virtual std::unique_ptr<DeviceFactory> device(ThreadPool& pool) = 0;

  // For the user. It is empty unless a device has been made that streams rows from the host.
  virtual std::string streaming_notice() const = 0;

  // Collective. Devices can make collective calls from here until `disconnect`. Returns the
  // transport in use, which is TCP if NCCL's set-up failed.
  virtual Transport connect(Group& group, const Transport& agreed) = 0;
  virtual void disconnect() = 0;
};

std::unique_ptr<Backend> open_gpus(const std::vector<GpuInfo>& gpus, const Tuning& tuning);

}  // namespace treering::gpu
