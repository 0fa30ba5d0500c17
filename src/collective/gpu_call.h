#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "base/serial.h"
#include "collective/group.h"

namespace treering {

// An allreduce whose values are in the memory of GPUs, as the log of calls sees it. Its result can
// stay there too, and crosses the bus only if a restarted worker needs it.
class GpuCall {
 public:
  // For the log: the bytes, or else a function that fetches them from a copy on the GPU.
  struct Result {
    Bytes bytes;
    std::function<Bytes()> fetch;
  };

  virtual ~GpuCall() = default;

  // Collective. Leaves the result in the buffers. Unless `log_limit` is 0, it also returns the
  // result, and a break leaves the buffers as they were, for another try.
  virtual Result run(Group& group, std::uint64_t log_limit) = 0;

  // Puts a result from the log into the buffers.
  virtual void replay(std::span<const std::byte> result) = 0;
};

}  // namespace treering
