#pragma once

// A step's small inputs, such as nodes and splits, go to a device in one copy.

#include <cstddef>
#include <span>

#include "base/serial.h"
#include "gpu/cuda/memory.h"

namespace treering::gpu {

// An array in a message.
template <class T>
struct Part {
  std::size_t offset = 0;
  std::uint32_t count = 0;

  T* in(std::byte* delivered) const { return reinterpret_cast<T*>(delivered + offset); }
};

class Message {
 public:
  static constexpr std::size_t kAlignment = 16;

  template <class Values>
  auto add(const Values& values) {
    return Part<typename Values::value_type>{append(std::as_bytes(std::span(values))),
                                             static_cast<std::uint32_t>(values.size())};
  }

  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  // Returns their offset.
  std::size_t append(std::span<const std::byte> bytes);

  Bytes bytes_;
};

class Mailbox {
 public:
  explicit Mailbox(DeviceMemory& memory);

  // Returns where the message will be, for work that is queued before the next call. It waits for
  // the stream only if the mailbox is full.
  std::byte* send(const Message& message);

  // When the stream is known to be idle.
  void clear() { used_ = 0; }

 private:
  Stream stream_;
  DeviceMemory& memory_;
  Pinned staged_;
  std::byte* delivered_ = nullptr;
  std::size_t used_ = 0;
};

}  // namespace treering::gpu
