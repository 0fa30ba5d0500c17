#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <tuple>
#include <type_traits>

#include "treering/reducer.h"

namespace treering {

enum class Call : std::uint8_t {
  kAllreduce,
  kReduceScatter,
  kAllgather,
  kBroadcast,
  kBarrier,
  kFinalize,
  kCheckpoint,
  kLoadCheckpoint,  // never sent
  kTrain,           // this and those below stand for many collectives
  kEvaluate,
  kRead,
};

// Which of the ranks that a header has come from have an allreduce's values on GPUs.
enum class OnGpus : std::uint8_t { kNone, kSome, kAll };

// Describes a call. It must be the same on every rank.
struct FrameHeader {
  std::uint64_t sequence = 0;
  std::uint64_t bytes = 0;
  std::uint64_t detail = 0;  // a broadcast's root, a checksum of the chunks' edges, or local copies
  std::uint32_t generation = 0;
  std::uint32_t element_size = 1;
  Call call = Call::kBarrier;
  Op op = Op::kNone;
  Kind kind = Kind::kOpaque;
  OnGpus on_gpus = OnGpus::kNone;  // the one field that may differ between ranks
  std::array<std::uint8_t, 4> padding{};

  bool operator==(const FrameHeader&) const = default;
  auto fields() {
    return std::tie(sequence, bytes, detail, generation, element_size, call, op, kind);
  }
};
static_assert(std::has_unique_object_representations_v<FrameHeader>);

// "allreduce (sum) of 500,000 float32 values", and unless the sequence is 0, "as call 17 of
// generation 1"
std::string describe(const FrameHeader& header);

class Mesh;

// Throws an Error that names both ranks and their calls, unless the headers are equal.
void check_same_call(const Mesh& mesh, std::size_t peer, const FrameHeader& ours,
                     const FrameHeader& theirs);

}  // namespace treering
