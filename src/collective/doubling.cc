#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>

#include "collective/algorithms.h"

namespace treering {
namespace {

constexpr std::size_t kOnGpusAt = offsetof(FrameHeader, on_gpus);

// Sends one frame while it receives one. Either may be empty, for no frame.
void exchange(Mesh& mesh, std::size_t peer, const FrameHeader& header,
              std::span<const std::byte> out, std::span<std::byte> in) {
  std::size_t received = 0;
  while (true) {
    out = out.subspan(mesh.send_some(peer, out));
    const bool checked = received >= sizeof(header);
    received += mesh.receive_some(peer, in.subspan(received));
    if (!checked && received >= sizeof(header)) {
      FrameHeader theirs;
      std::memcpy(&theirs, in.data(), sizeof(theirs));
      theirs.on_gpus = header.on_gpus;
      check_same_call(mesh, peer, header, theirs);
    }
    if (out.empty() && received == in.size()) return;
    mesh.wait(out.empty() ? std::nullopt : std::optional(peer),
              received == in.size() ? std::nullopt : std::optional(peer));
  }
}

}  // namespace

OnGpus recursive_doubling(Mesh& mesh, const FrameHeader& header, std::span<std::byte> data,
                          const Reducer& reducer, Buffer<std::byte>& scratch) {
  const std::size_t frame_size = sizeof(header) + data.size();
  scratch.resize(std::max(scratch.size(), 2 * frame_size));
  std::span<std::byte> ours(scratch.data(), frame_size);
  std::span<std::byte> theirs(scratch.data() + frame_size, frame_size);
  std::memcpy(ours.data(), &header, sizeof(header));
  std::ranges::copy(data, ours.begin() + sizeof(header));

  const std::size_t rank = mesh.rank();
  const auto combine_with = [&](std::size_t peer) {
    if (ours[kOnGpusAt] != theirs[kOnGpusAt])
      ours[kOnGpusAt] = static_cast<std::byte>(OnGpus::kSome);
    if (data.empty() || static_cast<OnGpus>(ours[kOnGpusAt]) != OnGpus::kNone) return;
    // Both partners put the lower rank's value first, so that floats round alike.
    if (peer < rank) std::swap(ours, theirs);
    reducer.apply(&ours[sizeof(header)], &theirs[sizeof(header)], data.size(),
                  reducer.element_size);
  };

  // Ranks beyond the largest power of two leave the work to a proxy.
  const std::size_t core = std::bit_floor(mesh.size());
  if (rank >= core) {
    exchange(mesh, rank - core, header, ours, theirs);
    ours = theirs;
  } else {
    const bool is_proxy = rank + core < mesh.size();
    if (is_proxy) {
      exchange(mesh, rank + core, header, {}, theirs);
      combine_with(rank + core);
    }
    for (std::size_t bit = 1; bit < core; bit *= 2) {
      exchange(mesh, rank ^ bit, header, ours, theirs);
      combine_with(rank ^ bit);
    }
    if (is_proxy) exchange(mesh, rank + core, header, ours, {});
  }
  const auto on_gpus = static_cast<OnGpus>(ours[kOnGpusAt]);
  if (on_gpus == OnGpus::kNone) std::ranges::copy(ours.subspan(sizeof(header)), data.begin());
  return on_gpus;
}

std::vector<std::size_t> doubling_partners(std::size_t rank, std::size_t size) {
  const std::size_t core = std::bit_floor(size);
  if (rank >= core) return {rank - core};
  std::vector<std::size_t> partners;
  for (std::size_t bit = 1; bit < core; bit *= 2) partners.push_back(rank ^ bit);
  if (rank + core < size) partners.push_back(rank + core);
  return partners;
}

}  // namespace treering
