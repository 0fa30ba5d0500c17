#include "gpu/device_guard.h"

#include <utility>

namespace treering::gpu {
namespace {

thread_local DeviceGuard* innermost = nullptr;
thread_local ContextCalls context;  // known once a guard has saved something

}  // namespace

DeviceGuard::DeviceGuard() : outer_(std::exchange(innermost, this)) {}

DeviceGuard::~DeviceGuard() {
  if (saved_) context.set(*saved_);
  innermost = outer_;
}

void DeviceGuard::before_change(const ContextCalls& calls) {
  if (innermost == nullptr || innermost->saved_) return;
  context = calls;
  innermost->saved_ = context.get();
}

// The user's code may enter the library again, and then starts a chain of guards of its own.
CallersDevice::CallersDevice() : innermost_(std::exchange(innermost, nullptr)) {
  for (DeviceGuard* guard = innermost_; guard != nullptr; guard = guard->outer_) {
    if (guard->saved_) first_to_save_ = guard;
  }
  if (first_to_save_ == nullptr) return;
  ours_ = context.get();
  context.set(first_to_save_->saved_.value_or(nullptr));
}

CallersDevice::~CallersDevice() {
  innermost = innermost_;
  if (first_to_save_ == nullptr) return;
  first_to_save_->saved_ = context.get();
  context.set(ours_);
}

}  // namespace treering::gpu
