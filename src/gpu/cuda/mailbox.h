#pragma once

// A step's small inputs, such as nodes and splits, go to a device in one copy.

#include <algorithm>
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

  const T* in(const std::byte* delivered) const {
    return reinterpret_cast<const T*>(delivered + offset);
  }
};

class Message {
 public:
  static constexpr std::size_t kAlignment = 16;

  template <class Values>
  auto add(const Values& values) {
    const auto bytes = std::as_bytes(std::span(values));
    const Part<typename Values::value_type> part{bytes_.size(),
                                                 static_cast<std::uint32_t>(values.size())};
    bytes_.resize(part.offset + divide_up(bytes.size(), kAlignment) * kAlignment);
    std::ranges::copy(bytes, bytes_.data() + part.offset);
    return part;
  }

  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  Bytes bytes_;
};

class Mailbox {
 public:
  Mailbox(const Stream& stream, DeviceMemory& memory);

  // Returns where the message will be, for work that is queued before the next call. It waits for
  // the stream only if the mailbox is full.
  const std::byte* send(const Message& message);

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
