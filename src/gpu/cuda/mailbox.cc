#include "gpu/cuda/mailbox.h"

#include <algorithm>

namespace treering::gpu {
namespace {

constexpr std::size_t kFirstBytes = 1U << 16;

}  // namespace

std::size_t Message::append(std::span<const std::byte> bytes) {
  const std::size_t offset = bytes_.size();
  bytes_.resize(offset + divide_up(bytes.size(), kAlignment) * kAlignment);
  std::ranges::copy(bytes, bytes_.data() + offset);
  return offset;
}

Mailbox::Mailbox(DeviceMemory& memory)
    : stream_(memory.stream()), memory_(memory), staged_(stream_) {
  staged_.reserve(kFirstBytes);
  memory.plan(delivered_, kFirstBytes);
}

std::byte* Mailbox::send(const Message& message) {
  const std::span<const std::byte> bytes = message.bytes();
  if (used_ + bytes.size() > staged_.size()) {
    stream_.synchronise();
    clear();
  }
  // With room for a tree and the next level, which travel between two waits.
  if (2 * bytes.size() > staged_.size()) {
    staged_.reserve(4 * bytes.size());
    memory_.resize(delivered_, staged_.size());
    clear();
  }
  const std::size_t at = used_;
  used_ += bytes.size();
  std::ranges::copy(bytes, staged_.data() + at);
  stream_.copy(delivered_ + at, staged_.data() + at, bytes.size());
  return delivered_ + at;
}

}  // namespace treering::gpu
