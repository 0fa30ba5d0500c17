#include <algorithm>
#include <optional>
#include <vector>

#include "base/range.h"
#include "collective/algorithms.h"
#include "collective/receiver.h"

namespace treering {
namespace {

// Sends chunks 0 to n - 2 to the next rank while chunks 1 to n - 1 come from the previous one.
// What leaves in one step is what arrived in the step before.
class RingStream {
 public:
  RingStream(Mesh& mesh, std::vector<std::span<std::byte>> chunks)
      : mesh_(mesh), chunks_(std::move(chunks)) {}

  // The first `steps` chunks to arrive are combined with ours instead of replacing them. Our
  // values are in `input`, at the places that the chunks have in `output`.
  void reduce_first(std::size_t steps, const std::byte* input, const std::byte* output,
                    const Reducer& reducer, Buffer<std::byte>& scratch) {
    input_ = input;
    output_ = output;
    reducing_steps_ = steps;
    reducing_.emplace(mesh_, reducer, scratch);
  }

  void run() {
    const std::size_t next = (mesh_.rank() + 1) % mesh_.size();
    const std::size_t previous = (mesh_.rank() + mesh_.size() - 1) % mesh_.size();
    while (true) {
      skip_finished(in_, chunks_.size());
      skip_finished(out_, std::min(in_.chunk, chunks_.size() - 1));
      const bool receiving = in_.chunk < chunks_.size();
      const std::span<const std::byte> ready = ready_to_send();
      if (!receiving && ready.empty()) return;
      const std::size_t sent = mesh_.send_some(next, ready);
      out_.done += sent;
      const bool came = receiving && receive(previous);
      if (sent > 0 || came) continue;
      mesh_.wait(ready.empty() ? std::nullopt : std::optional(next),
                 receiving ? std::optional(previous) : std::nullopt);
    }
  }

 private:
  struct Cursor {
    std::size_t chunk = 0;
    std::size_t done = 0;
  };

  void skip_finished(Cursor& cursor, std::size_t end) const {
    while (cursor.chunk < end && cursor.done == chunks_[cursor.chunk].size()) {
      cursor = {cursor.chunk + 1, 0};
    }
  }

  const std::byte* input_of(const std::byte* place) const { return input_ + (place - output_); }

  std::span<const std::byte> ready_to_send() const {
    if (out_.chunk + 1 >= chunks_.size()) return {};
    std::span<const std::byte> chunk = chunks_[out_.chunk];
    if (reducing_ && out_.chunk == 0) chunk = {input_of(chunk.data()), chunk.size()};
    const std::size_t arrived = out_.chunk < in_.chunk ? chunk.size() : in_.done;
    return chunk.subspan(out_.done, std::min(arrived - out_.done, kSegmentBytes));
  }

  // Returns whether any byte came.
  bool receive(std::size_t peer) {
    std::span<std::byte> rest = chunks_[in_.chunk].subspan(in_.done);
    if (!reducing_ || in_.chunk > reducing_steps_) {
      const std::size_t received = mesh_.receive_some(peer, rest);
      in_.done += received;
      return received > 0;
    }
    const bool came = reducing_->receive(peer, input_of(rest.data()), rest);
    in_.done = chunks_[in_.chunk].size() - rest.size();
    return came;
  }

  Mesh& mesh_;
  std::vector<std::span<std::byte>> chunks_;
  Cursor out_{0, 0};
  Cursor in_{1, 0};
  std::size_t reducing_steps_ = 0;
  const std::byte* input_ = nullptr;
  const std::byte* output_ = nullptr;
  std::optional<ReducingReceiver> reducing_;
};

// The chunks that lie `first`, `first` + 1, ... `last` hops behind this rank.
std::vector<std::span<std::byte>> chunks_behind(const Mesh& mesh, std::span<std::byte> data,
                                                std::span<const std::size_t> edges,
                                                std::size_t first, std::size_t last) {
  std::vector<std::span<std::byte>> chunks;
  for (std::size_t hops = first; hops <= last; ++hops) {
    const std::size_t i = (mesh.rank() + 2 * mesh.size() - hops) % mesh.size();
    chunks.push_back(data.subspan(edges[i], edges[i + 1] - edges[i]));
  }
  return chunks;
}

}  // namespace

void ring_allgather(Mesh& mesh, std::span<std::byte> data, std::span<const std::size_t> edges) {
  RingStream(mesh, chunks_behind(mesh, data, edges, 0, mesh.size() - 1)).run();
}

void ring_allreduce(Mesh& mesh, const std::byte* input, std::span<std::byte> data,
                    const Reducer& reducer, std::size_t slices, Buffer<std::byte>& scratch) {
  const std::size_t size = reducer.element_size;
  std::vector<std::size_t> edges(mesh.size() + 1);
  for (std::size_t i = 0; i < mesh.size(); ++i)
    edges[i + 1] = part_of(data.size() / size, mesh.size(), i).end * size;
  const auto chunks = chunks_behind(mesh, data, edges, 1, 2 * mesh.size() - 1);
  for (std::size_t slice = 0; slice < slices; ++slice) {
    std::vector<std::span<std::byte>> pieces = chunks;
    for (std::span<std::byte>& piece : pieces) {
      const Range values = part_of(piece.size() / size, slices, slice);
      piece = piece.subspan(values.begin * size, values.size() * size);
    }
    // A final value can overwrite a byte safely: it exists only once our own value has left.
    RingStream stream(mesh, std::move(pieces));
    stream.reduce_first(mesh.size() - 1, input, data.data(), reducer, scratch);
    stream.run();
  }
}

void ring_shift(Mesh& mesh, std::span<const std::byte> out, std::span<std::byte> in) {
  // The first chunk is only read.
  RingStream(mesh, {{const_cast<std::byte*>(out.data()), out.size()}, in}).run();
}

void ring_broadcast(Mesh& mesh, std::span<std::byte> data, std::size_t root) {
  // An allgather in which the root's chunk is everything.
  std::vector<std::size_t> edges(mesh.size() + 1);
  std::fill(edges.begin() + static_cast<std::ptrdiff_t>(root) + 1, edges.end(), data.size());
  ring_allgather(mesh, data, edges);
}

}  // namespace treering
