#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <type_traits>

#include "collective/reducer.h"

namespace treering {

enum class Call : std::uint8_t {
  kAllreduce,
  kReduceScatter,
  kAllgather,
  kBroadcast,
  kBarrier,
  kFinalize,
};

// Describes a call. It must be the same on every rank.
struct FrameHeader {
  std::uint64_t sequence = 0;
  std::uint64_t bytes = 0;
  std::uint64_t detail = 0;  // a broadcast's root, or a checksum of the chunks' edges
  std::uint32_t generation = 0;
  std::uint32_t element_size = 1;
  Call call = Call::kBarrier;
  Op op = Op::kNone;
  Kind kind = Kind::kOpaque;
  std::array<std::uint8_t, 5> padding{};

  bool operator==(const FrameHeader&) const = default;
};
static_assert(std::has_unique_object_representations_v<FrameHeader>);

// "allreduce (sum) of 500,000 float32 values as call 17 of generation 1"
std::string describe(const FrameHeader& header);

}  // namespace treering
