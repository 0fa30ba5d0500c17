#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "collective/frame.h"
#include "net/mesh.h"
#include "treering/reducer.h"

namespace treering {

// Allreduce by recursive doubling, with `header` in front of every message. It returns on no rank
// unless all ranks passed the same header, and gives every rank the same bits.
// Cost for p ranks and n bytes: log2(p) steps of n bytes, and two more if p is no power of two.
// It returns which ranks are on GPUs. Those send no real values, so if there are any, `data` is
// left as it was.
OnGpus recursive_doubling(Mesh& mesh, const FrameHeader& header, std::span<std::byte> data,
                          const Reducer& reducer, Buffer<std::byte>& scratch);

std::vector<std::size_t> doubling_partners(std::size_t rank, std::size_t size);

}  // namespace treering
