#pragma once

// CUDA keeps one current device for each thread, which we share with PyTorch, CuPy and the rest of
// the caller's program. `Stream::use` changes it, and these classes put it back. They make no CUDA
// call unless it was changed, so work on the CPU never starts the driver.

#include <optional>

namespace treering::gpu {

// The driver's functions for the calling thread's context. Saving a context rather than a device's
// number also saves that there was none: going back to device 0 would open that GPU.
struct ContextCalls {
  void* (*get)() = nullptr;
  void (*set)(void* context) = nullptr;
};

// At its end, the thread's current device is what it was at its start. Every entry into the library
// that can reach a GPU has one, and so has every destructor that calls CUDA.
class DeviceGuard {
 public:
  DeviceGuard();
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard();

  // For the one function that changes the current device.
  static void before_change(const ContextCalls& calls);

 private:
  friend class CallersDevice;

  DeviceGuard* outer_;
  std::optional<void*> saved_;
};

// While it lives, the caller's device is current again. It surrounds calls of the user's code, and
// if that code chooses another device, the guards come back to that one.
class CallersDevice {
 public:
  CallersDevice();
  CallersDevice(const CallersDevice&) = delete;
  CallersDevice& operator=(const CallersDevice&) = delete;
  ~CallersDevice();

 private:
  DeviceGuard* innermost_;
  DeviceGuard* first_to_save_ = nullptr;  // which holds the caller's context
  void* ours_ = nullptr;
};

}  // namespace treering::gpu
