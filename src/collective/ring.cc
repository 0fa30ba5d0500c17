#include "collective/ring.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/threads.h"

namespace treering {
namespace {

// Small enough to stay in cache between arriving, being reduced and leaving.
constexpr std::size_t kSegmentBytes = 256U << 10;

// Sends chunks 0 to n - 2 to the next rank while chunks 1 to n - 1 come from the previous one.
// What leaves in one step is what arrived in the step before.
class RingStream {
 public:
  RingStream(Mesh& mesh, std::vector<std::span<std::byte>> chunks)
      : mesh_(mesh), chunks_(std::move(chunks)) {}

  // The first `steps` chunks to arrive are combined with ours instead of replacing them.
  void reduce_first(std::size_t steps, const Reducer& reducer, Buffer<std::byte>& scratch) {
    scratch.resize(std::max(scratch.size(), kSegmentBytes + reducer.element_size));
    reducing_steps_ = steps;
    reducer_ = reducer;
    scratch_ = std::span(scratch).first(kSegmentBytes + reducer.element_size);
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
      const std::size_t received = receiving ? receive(previous) : 0;
      if (sent + received > 0) continue;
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

  std::span<const std::byte> ready_to_send() const {
    if (out_.chunk + 1 >= chunks_.size()) return {};
    const std::span<const std::byte> chunk = chunks_[out_.chunk];
    const std::size_t arrived = out_.chunk < in_.chunk ? chunk.size() : in_.done;
    return chunk.subspan(out_.done, std::min(arrived - out_.done, kSegmentBytes));
  }

  std::size_t receive(std::size_t peer) {
    const std::span<std::byte> rest = chunks_[in_.chunk].subspan(in_.done);
    if (in_.chunk > reducing_steps_) {
      const std::size_t received = mesh_.receive_some(peer, rest);
      in_.done += received;
      return received;
    }
    const std::size_t room = std::min(rest.size(), scratch_.size()) - partial_;
    const std::size_t received = mesh_.receive_some(peer, scratch_.subspan(partial_, room));
    const std::size_t held = partial_ + received;
    partial_ = held % reducer_.element_size;
    const std::size_t whole = held - partial_;
    reducer_.apply(rest.data(), scratch_.data(), whole, reducer_.element_size);
    std::memmove(scratch_.data(), scratch_.data() + whole, partial_);
    in_.done += whole;
    return received;
  }

  Mesh& mesh_;
  std::vector<std::span<std::byte>> chunks_;
  Cursor out_{0, 0};
  Cursor in_{1, 0};
  std::size_t reducing_steps_ = 0;
  Reducer reducer_;
  std::span<std::byte> scratch_;
  std::size_t partial_ = 0;  // bytes of an unfinished element at the front of `scratch_`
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

void ring_reduce_scatter(Mesh& mesh, std::span<std::byte> data, std::span<const std::size_t> edges,
                         const Reducer& reducer, Buffer<std::byte>& scratch) {
  RingStream stream(mesh, chunks_behind(mesh, data, edges, 1, mesh.size()));
  stream.reduce_first(mesh.size() - 1, reducer, scratch);
  stream.run();
}

void ring_allgather(Mesh& mesh, std::span<std::byte> data, std::span<const std::size_t> edges) {
  RingStream(mesh, chunks_behind(mesh, data, edges, 0, mesh.size() - 1)).run();
}

void ring_allreduce(Mesh& mesh, std::span<std::byte> data, const Reducer& reducer,
                    Buffer<std::byte>& scratch) {
  std::vector<std::size_t> edges(mesh.size() + 1);
  for (std::size_t i = 0; i < mesh.size(); ++i) {
    edges[i + 1] =
        part_of(data.size() / reducer.element_size, mesh.size(), i).end * reducer.element_size;
  }
  // A final value can overwrite a byte safely: it exists only once our own value has left.
  RingStream stream(mesh, chunks_behind(mesh, data, edges, 1, 2 * mesh.size() - 1));
  stream.reduce_first(mesh.size() - 1, reducer, scratch);
  stream.run();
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
