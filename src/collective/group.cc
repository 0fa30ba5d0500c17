#include "collective/group.h"

#include <algorithm>
#include <numeric>

#include "base/hash.h"
#include "collective/doubling.h"
#include "collective/ring.h"

namespace treering {
namespace {

// Up to here data rides on the exchange of headers. It also fits any socket's buffer, so a sender
// is never held up, and its link never times out, because a peer is late for the call.
constexpr std::size_t kSmallBytes = 32U << 10;

}  // namespace

std::set<std::size_t> Group::neighbours(std::size_t rank, std::size_t size) {
  const std::vector<std::size_t> partners = doubling_partners(rank, size);
  std::set<std::size_t> ranks(partners.begin(), partners.end());
  ranks.insert({(rank + 1) % size, (rank + size - 1) % size});
  ranks.erase(rank);
  return ranks;
}

bool Group::begin(Call call, std::span<std::byte> data, const Reducer& reducer,
                  std::uint64_t detail) {
  if (data.size() % reducer.element_size != 0) fail("a collective's buffer ends inside a value");
  const FrameHeader header{.sequence = ++calls_,
                           .bytes = data.size(),
                           .detail = detail,
                           .generation = generation_,
                           .element_size = reducer.element_size,
                           .call = call,
                           .op = reducer.op,
                           .kind = reducer.kind};
  if (size() == 1) {
    if (generation_ > 0) mesh_.check(0);  // it never waits, which is when others hear the tracker
    return true;
  }
  const bool small = data.size() <= kSmallBytes;
  recursive_doubling(mesh_, header, small ? data : data.first(0), reducer, scratch_);
  return small;
}

bool Group::begin_spreading(Call call, std::span<std::byte> data, std::span<const std::byte> ours,
                            std::uint64_t detail) {
  if (data.size() <= kSmallBytes) {
    const auto start = ours.data() - data.data();
    std::fill(data.begin(), data.begin() + start, std::byte{0});
    std::fill(data.begin() + start + std::ssize(ours), data.end(), std::byte{0});
  }
  return begin(call, data, {.apply = bit_or_of<std::uint8_t>().apply}, detail);
}

std::uint64_t Group::check_edges(std::span<const std::size_t> edges, std::size_t bytes,
                                 std::size_t element_size) const {
  if (edges.size() != size() + 1 || edges.front() != 0 || edges.back() != bytes ||
      !std::ranges::is_sorted(edges) ||
      std::ranges::any_of(edges, [&](std::size_t edge) { return edge % element_size != 0; })) {
    fail("a collective's edges must cut its buffer into one chunk of whole values for each rank");
  }
  return checksum(std::as_bytes(edges));
}

void Group::allreduce(std::span<std::byte> data, const Reducer& reducer) {
  if (!begin(Call::kAllreduce, data, reducer, 0)) ring_allreduce(mesh_, data, reducer, scratch_);
}

void Group::reduce_scatter(std::span<std::byte> data, std::span<const std::size_t> edges,
                           const Reducer& reducer) {
  const std::uint64_t detail = check_edges(edges, data.size(), reducer.element_size);
  if (!begin(Call::kReduceScatter, data, reducer, detail)) {
    ring_reduce_scatter(mesh_, data, edges, reducer, scratch_);
  }
}

void Group::allgather(std::span<std::byte> data, std::span<const std::size_t> edges) {
  const std::uint64_t detail = check_edges(edges, data.size(), 1);
  const auto ours = data.subspan(edges[rank()], edges[rank() + 1] - edges[rank()]);
  if (!begin_spreading(Call::kAllgather, data, ours, detail)) ring_allgather(mesh_, data, edges);
}

void Group::broadcast(std::span<std::byte> data, std::size_t root) {
  if (root >= size()) fail("cannot broadcast from rank {} in a group of {}", root, size());
  if (!begin_spreading(Call::kBroadcast, data, rank() == root ? data : data.first(0), root)) {
    ring_broadcast(mesh_, data, root);
  }
}

void Group::barrier(Call call) { begin(call, {}, {}, 0); }

std::vector<Bytes> Group::pass_on(std::span<const std::byte> ours, std::size_t hops) {
  begin(Call::kCheckpoint, {}, {}, hops);
  std::vector<Bytes> received(std::min(hops, size() - 1));
  for (Bytes& theirs : received) {
    const std::uint64_t our_length = ours.size();
    std::uint64_t their_length = 0;
    ring_shift(mesh_, std::as_bytes(std::span(&our_length, 1)),
               std::as_writable_bytes(std::span(&their_length, 1)));
    theirs.resize(their_length);
    ring_shift(mesh_, ours, theirs);
    ours = theirs;
  }
  return received;
}

std::vector<std::uint32_t> Group::tasks() const {
  std::vector<std::uint32_t> all;
  all.reserve(size());
  for (const Peer& peer : mesh_.peers()) all.push_back(peer.task);
  return all;
}

Bytes Group::allgather_bytes(const Bytes& ours, std::vector<std::size_t>& edges) {
  edges.assign(size() + 1, 0);
  edges[rank() + 1] = ours.size();
  allreduce(edges, sum_of<std::size_t>());
  std::partial_sum(edges.begin(), edges.end(), edges.begin());
  Bytes all(edges.back());
  std::ranges::copy(ours, all.begin() + static_cast<std::ptrdiff_t>(edges[rank()]));
  allgather(all, edges);
  return all;
}

void Group::broadcast_bytes(Bytes& bytes, std::size_t root) {
  std::uint64_t length = bytes.size();
  broadcast(std::as_writable_bytes(std::span(&length, 1)), root);
  bytes.resize(length);
  broadcast(bytes, root);
}

}  // namespace treering
