#pragma once

// The algorithms behind Group's collectives. Costs are for p ranks and n bytes.

#include <cstddef>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "collective/frame.h"
#include "collective/routes.h"
#include "net/mesh.h"
#include "treering/reducer.h"

namespace treering {

// Allreduce by recursive doubling, with `header` in front of every message. It returns on no rank
// unless all ranks passed the same header, and gives every rank the same bits.
// It takes log2(p) steps of n bytes, and two more if p is no power of two.
// It returns which ranks are on GPUs. Those send no real values, so if there are any, `data` is
// left as it was.
OnGpus recursive_doubling(Mesh& mesh, const FrameHeader& header, std::span<std::byte> data,
                          const Reducer& reducer, Buffer<std::byte>& scratch);

std::vector<std::size_t> doubling_partners(std::size_t rank, std::size_t size);

// Allreduce as a reduce-scatter along a route and an allgather back along it, one step at a time.
void stepwise_allreduce(Mesh& mesh, const Route& route, std::span<std::byte> data,
                        const Reducer& reducer, Buffer<std::byte>& scratch);

// The rest run on a pipelined ring: a rank passes bytes on as soon as they have arrived, without
// waiting for the end of a step. `edges` has p + 1 byte offsets, and chunk r lies between
// edges[r] and edges[r + 1].

// Spreads each rank's chunk. p - 1 steps, n(p - 1)/p bytes sent by each rank.
void ring_allgather(Mesh& mesh, std::span<std::byte> data, std::span<const std::size_t> edges);

// A reduce-scatter and an allgather as one stream. 2(p - 1) steps, 2n(p - 1)/p bytes sent by each
// rank. `input` may be `data`. With several `slices`, it runs on a slice of every chunk at a time:
// that stays in cache and gives the same bits, but takes as many times the steps.
void ring_allreduce(Mesh& mesh, const std::byte* input, std::span<std::byte> data,
                    const Reducer& reducer, std::size_t slices, Buffer<std::byte>& scratch);

// p - 1 overlapping steps, n bytes sent by each rank but the last.
void ring_broadcast(Mesh& mesh, std::span<std::byte> data, std::size_t root);

// Sends `out` to the next rank while `in` comes from the previous one.
void ring_shift(Mesh& mesh, std::span<const std::byte> out, std::span<std::byte> in);

}  // namespace treering
