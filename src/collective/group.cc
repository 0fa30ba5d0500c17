#include "collective/group.h"

#include <algorithm>
#include <numeric>

#include "base/hash.h"
#include "collective/algorithms.h"

namespace treering {
namespace {

// Data of up to this size is sent along with the exchange of headers.
constexpr std::size_t kSmallBytes = 32U << 10;

// On one machine, the ring moves each chunk in slices of this size. Two always fit a shared pipe.
constexpr std::size_t kSliceBytes = 112U << 10;

Topology topology_of(std::span<const Peer> peers) {
  std::vector<std::uint64_t> machines(peers.size());
  std::ranges::transform(peers, machines.begin(), &Peer::machine);
  return Topology(machines);
}

// Only the built-in operations on integers are known to give one result in any order.
bool order_matters(const Reducer& reducer) {
  return reducer.op == Op::kCustom ||
         (reducer.kind != Kind::kSigned && reducer.kind != Kind::kUnsigned);
}

}  // namespace

Group::Group(Mesh mesh, std::uint32_t generation, bool established, ActivityBoard* board,
             bool may_shrink)
    : mesh_(std::move(mesh)),
      topology_(topology_of(mesh_.peers())),
      generation_(generation),
      established_(established),
      may_shrink_(may_shrink),
      board_(board) {
  for (const Algorithm algorithm : kAlgorithms)
    routes_[algorithm] = topology_.route(algorithm, rank());
}

std::set<std::size_t> Group::neighbours(std::size_t rank, std::span<const Peer> peers) {
  const std::vector<std::size_t> partners = doubling_partners(rank, peers.size());
  std::set<std::size_t> ranks(partners.begin(), partners.end());
  const Topology topology = topology_of(peers);
  for (const Algorithm algorithm : kAlgorithms) {
    for (const Step& step : topology.route(algorithm, rank).steps) {
      if (step.out.size() > 0) ranks.insert(step.to);
      if (step.in.size() > 0) ranks.insert(step.from);
    }
  }
  return ranks;
}

std::string_view Group::transport() {
  unsigned kinds = 0;
  for (const std::size_t peer : mesh_.neighbours()) kinds |= mesh_.shares_memory(peer) ? 2U : 1U;
  constexpr std::array kNames = {"none", "tcp", "shm", "shm+tcp"};
  return kNames.at(allreduce_value(kinds, bit_or_of<unsigned>()));
}

std::string_view Group::algorithm_for(std::size_t bytes, const Reducer& reducer) const {
  if (bytes <= kSmallBytes) return "recursive doubling";
  return name_of(topology_.choose(bytes, order_matters(reducer)));
}

FrameHeader Group::next_header(Call call, std::size_t bytes, const Reducer& reducer,
                               std::uint64_t detail) {
  const FrameHeader header{.sequence = ++calls_,
                           .bytes = bytes,
                           .detail = detail,
                           .generation = generation_,
                           .element_size = reducer.element_size,
                           .call = call,
                           .op = reducer.op,
                           .kind = reducer.kind};
  if (board_ != nullptr) board_->set_call(header);
  return header;
}

bool Group::begin(Call call, std::span<std::byte> data, const Reducer& reducer,
                  std::uint64_t detail) {
  if (data.size() % reducer.element_size != 0) fail("a collective's buffer ends inside a value");
  const FrameHeader header = next_header(call, data.size(), reducer, detail);
  if (size() == 1) {
    // Others notice a generation's end while they wait for a peer, which a lone worker never does.
    if (generation_ > 0) mesh_.check(0);
    return true;
  }
  const bool small = data.size() <= kSmallBytes;
  const auto exchange = [&] {
    return recursive_doubling(mesh_, header, small ? data : data.first(0), reducer, scratch_);
  };
  // Ranks on GPUs took part in the first exchange only to learn that they must join us on the host.
  if (exchange() != OnGpus::kNone) exchange();
  return small;
}

bool Group::all_on_gpus(std::size_t bytes, const Reducer& reducer) {
  FrameHeader header = next_header(Call::kAllreduce, bytes, reducer, 0);
  if (size() == 1) return true;
  header.on_gpus = OnGpus::kAll;
  Bytes filler(bytes <= kSmallBytes ? bytes : 0);  // frames must be as long as those from a host
  if (recursive_doubling(mesh_, header, filler, reducer, scratch_) == OnGpus::kAll) return true;
  --calls_;  // the others repeat the exchange under the same number
  return false;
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

void Group::allreduce(const std::byte* input, std::span<std::byte> data, const Reducer& reducer) {
  const auto copy_input = [&] {
    if (input != data.data()) std::copy_n(input, data.size(), data.begin());
  };
  if (data.size() <= kSmallBytes || size() == 1) copy_input();
  if (begin(Call::kAllreduce, data, reducer, 0)) return;
  const Algorithm algorithm = topology_.choose(data.size(), order_matters(reducer));
  if (algorithm != Algorithm::kRing) {
    copy_input();
    return stepwise_allreduce(mesh_, routes_.at(algorithm), data, reducer, scratch_);
  }
  const std::size_t slices =
      topology_.is_one_machine() ? divide_up(data.size(), size() * kSliceBytes) : 1;
  ring_allreduce(mesh_, input, data, reducer, slices, scratch_);
}

void Group::allgather(std::span<std::byte> data, std::span<const std::size_t> edges) {
  if (edges.size() != size() + 1 || edges.front() != 0 || edges.back() != data.size() ||
      !std::ranges::is_sorted(edges)) {
    fail("a collective's edges must cut its buffer into one chunk for each rank");
  }
  const std::uint64_t detail = checksum(std::as_bytes(edges));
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
