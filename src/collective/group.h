#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <ranges>
#include <set>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "base/serial.h"
#include "collective/activity_board.h"
#include "collective/frame.h"
#include "collective/routes.h"
#include "net/mesh.h"
#include "treering/reducer.h"

namespace treering {

// One generation of workers, and the collectives between them.
//
// Every rank gets the same bits. Every call, whatever its kind or size, starts with the same
// exchange of headers, so ranks that make different calls get an Error and no rank gets a result.
// A broken link throws GroupBroken.
class Group {
 public:
  // A group of one.
  Group() = default;
  Group(Mesh mesh, std::uint32_t generation, bool established, ActivityBoard* board,
        bool may_shrink = false);

  // The ranks that `rank` needs a link to.
  static std::set<std::size_t> neighbours(std::size_t rank, std::span<const Peer> peers);

  std::size_t rank() const { return mesh_.rank(); }
  std::size_t size() const { return mesh_.size(); }
  std::string name(std::size_t rank) const { return mesh_.name(rank); }
  std::uint32_t generation() const { return generation_; }
  // By rank. They equal the ranks unless the job has shrunk.
  std::vector<std::uint32_t> tasks() const;
  // Whether this worker got through start-up in an earlier generation.
  bool established() const { return established_; }
  // Whether a later generation of the job may have fewer or more workers.
  bool may_shrink() const { return may_shrink_; }
  std::uint64_t calls() const { return calls_; }
  const Traffic& traffic() const { return mesh_.traffic(); }
  // For time spent waiting for peers by other means, such as NCCL.
  void add_wait(double seconds) { mesh_.add_wait(seconds); }

  // Collective. What carries the data: "tcp", "shm", "shm+tcp", or "none" for one worker.
  std::string_view transport();

  // The name of the algorithm that `allreduce` takes.
  std::string_view algorithm_for(std::size_t bytes, const Reducer& reducer) const;

  // For a ScatterStream of about that many bytes.
  const Route& route_for(std::size_t bytes) const {
    return routes_.at(topology_.choose(bytes, false));
  }

  // See Mesh::check.
  void check(double waited) const { mesh_.check(waited); }

  void allreduce(std::span<std::byte> data, const Reducer& reducer) {
    allreduce(data.data(), data, reducer);
  }
  // From an input of the same size, which stays as it is.
  void allreduce(const std::byte* input, std::span<std::byte> data, const Reducer& reducer);

  // For a rank whose values for an allreduce are on GPUs. It checks that all ranks make that call,
  // and returns whether all have them on GPUs. If not, the others are already in `allreduce`, and
  // this rank must call that next.
  bool all_on_gpus(std::size_t bytes, const Reducer& reducer);

  // Each rank brings its own chunk and gets the others.
  void allgather(std::span<std::byte> data, std::span<const std::size_t> edges);

  void broadcast(std::span<std::byte> data, std::size_t root);
  void barrier(Call call = Call::kBarrier);

  // Passes each rank's bytes on around the ring. Returns those of the `hops` ranks before this one,
  // the nearest first. Sizes may differ.
  std::vector<Bytes> pass_on(std::span<const std::byte> ours, std::size_t hops);

  template <std::ranges::contiguous_range Values>
  void allreduce(Values& values, const Reducer& reducer) {
    allreduce(std::as_writable_bytes(std::span(values)), reducer);
  }

  template <class T>
  T allreduce_value(T value, const Reducer& reducer) {
    allreduce(std::as_writable_bytes(std::span(&value, 1)), reducer);
    return value;
  }

  // Every rank's value, by rank. Their sizes may differ.
  template <class T>
  std::vector<T> allgather_values(const T& value) {
    std::vector<std::size_t> edges;
    const Bytes all = allgather_bytes(encode(value), edges);
    std::vector<T> values;
    values.reserve(size());
    for (std::size_t i = 0; i < size(); ++i) {
      values.push_back(decode<T>(std::span(all).subspan(edges[i], edges[i + 1] - edges[i])));
    }
    return values;
  }

  template <class T>
  void broadcast_value(T& value, std::size_t root) {
    Bytes bytes = rank() == root ? encode(value) : Bytes{};
    broadcast_bytes(bytes, root);
    if (rank() != root) value = decode<T>(bytes);
  }

  void broadcast_bytes(Bytes& bytes, std::size_t root);

 private:
  friend class ScatterStream;

  FrameHeader next_header(Call call, std::size_t bytes, const Reducer& reducer,
                          std::uint64_t detail);
  Bytes allgather_bytes(const Bytes& ours, std::vector<std::size_t>& edges);

  // Agrees on the call and, if `data` is small, reduces it on the way. Returns whether it did.
  bool begin(Call call, std::span<std::byte> data, const Reducer& reducer, std::uint64_t detail);
  // As `begin`, for calls that spread the bytes in `ours` to everyone.
  bool begin_spreading(Call call, std::span<std::byte> data, std::span<const std::byte> ours,
                       std::uint64_t detail);

  Mesh mesh_;
  Topology topology_{std::array<std::uint64_t, 1>{}};
  std::map<Algorithm, Route> routes_;
  std::uint32_t generation_ = 0;
  bool established_ = false;
  bool may_shrink_ = false;
  ActivityBoard* board_ = nullptr;
  std::uint64_t calls_ = 0;
  Buffer<std::byte> scratch_;
};

}  // namespace treering
