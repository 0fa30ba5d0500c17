#include "collective/scatter_stream.h"

#include <algorithm>
#include <cstring>

#include "base/hash.h"

namespace treering {
namespace {

constexpr std::size_t kBlockPairs = 1024;
constexpr std::size_t kFrameBytes = 96U << 10;  // it ends with the piece that takes it past this
constexpr std::size_t kLongestFrame =
    kFrameBytes + sizeof(std::uint32_t) + most_packed_bytes(kBlockPairs);

// Calls `visit(block, pairs)` for the blocks that some pairs lie in.
template <class Visit>
void for_each_block(Range pairs, Visit visit) {
  for (std::size_t at = pairs.begin; at < pairs.end;) {
    const std::size_t end = std::min(pairs.end, (at / kBlockPairs + 1) * kBlockPairs);
    visit(at / kBlockPairs, Range{at, end});
    at = end;
  }
}

}  // namespace

ScatterStream::ScatterStream(Group& group, const Route& route,
                             std::span<IntegerPair* const> buffers,
                             std::span<const std::size_t> edges)
    : mesh_(group.mesh_),
      header_(group.next_header(Call::kReduceScatter, 0, sum_of<std::int64_t>(),
                                checksum(std::as_bytes(edges), buffers.size()))),
      buffers_(buffers),
      moves_(divide_up(edges.back(), kBlockPairs)) {
  for (const Step& step : route.steps) {
    for_each_block({edges[step.out.begin], edges[step.out.end]}, [&](std::size_t i, Range pairs) {
      moves_[i].push_back({step.to, pairs, true});
    });
    for_each_block({edges[step.in.begin], edges[step.in.end]}, [&](std::size_t i, Range pairs) {
      moves_[i].push_back({step.from, pairs, false, step.final});
      channels_[step.from].expected += buffers.size();
    });
    if (step.out.size() > 0) channels_.try_emplace(step.to);
  }
  std::size_t flags = 0;
  for (std::size_t buffer = 0; buffer < buffers.size(); ++buffer) {
    for_each_block({0, edges.back()}, [&](std::size_t i, Range pairs) {
      units_.push_back({.unfilled = static_cast<std::uint32_t>(pairs.size()), .first_flag = flags});
      flags += moves_[i].size();
    });
  }
  received_.resize(flags);
}

std::span<IntegerPair> ScatterStream::pairs_of(std::size_t unit, const Move& move) const {
  return {buffers_[unit / moves_.size()] + move.pairs.begin, move.pairs.size()};
}

void ScatterStream::ready(std::size_t buffer, Range pairs) {
  {
    const std::scoped_lock lock(filling_);
    for_each_block(pairs, [&](std::size_t block, Range some) {
      const auto unit = static_cast<std::uint32_t>(buffer * moves_.size() + block);
      units_[unit].unfilled -= static_cast<std::uint32_t>(some.size());
      if (units_[unit].unfilled == 0) newly_filled_.push_back(unit);
    });
  }
  const std::unique_lock lock(pumping_, std::try_to_lock);
  // If pumping throws, other threads must not go on from where it stopped.
  if (!lock || std::exchange(failed_, true)) return;
  while (pump()) {
  }
  failed_ = false;
}

void ScatterStream::finish() {
  while (true) {
    if (pump()) continue;
    std::vector<Mesh::Want> wants;
    for (const auto& [peer, channel] : channels_) {
      if (channel.expected > 0) wants.push_back({peer, false});
      if (channel.out.moved < channel.out.size) wants.push_back({peer, true});
    }
    if (wants.empty()) return;
    mesh_.wait(wants);
  }
}

bool ScatterStream::pump() {
  std::vector<std::uint32_t> filled;
  {
    const std::scoped_lock lock(filling_);
    filled.swap(newly_filled_);
  }
  for (const std::uint32_t unit : filled) {
    units_[unit].filled = true;
    advance(unit);
  }
  bool got_on = false;
  for (auto& [peer, channel] : channels_) {
    got_on |= send(peer, channel);
    got_on |= receive(peer, channel);
  }
  return got_on;
}

// Pairs leave once all that earlier steps add to their block has come.
void ScatterStream::advance(std::uint32_t unit) {
  const std::span<const Move> moves = moves_of(unit);
  for (std::uint32_t& next = units_[unit].next_move; next < moves.size(); ++next) {
    if (moves[next].outgoing) {
      channels_.at(moves[next].peer).to_send.emplace_back(unit, &moves[next]);
    } else if (!received_[units_[unit].first_flag + next]) {
      return;
    }
  }
}

void ScatterStream::fill_frame(Channel& channel) {
  Frame& frame = channel.out;
  frame.bytes.resize(kLongestFrame + kPackingSlack);
  frame.moved = 0;
  frame.size = sizeof(FrameHeader);
  for (; !channel.to_send.empty() && frame.size < kFrameBytes; channel.to_send.pop_front()) {
    const auto [unit, move] = channel.to_send.front();
    std::memcpy(&frame.bytes[frame.size], &unit, sizeof(unit));
    frame.size += sizeof(unit);
    frame.size += pack(pairs_of(unit, *move), &frame.bytes[frame.size]);
  }
  FrameHeader header = header_;
  header.bytes = frame.size;
  std::memcpy(frame.bytes.data(), &header, sizeof(header));
}

bool ScatterStream::send(std::size_t peer, Channel& channel) {
  Frame& frame = channel.out;
  if (frame.moved == frame.size && !channel.to_send.empty()) fill_frame(channel);
  const std::size_t sent =
      mesh_.send_some(peer, std::span(frame.bytes).first(frame.size).subspan(frame.moved));
  frame.moved += sent;
  return sent > 0;
}

bool ScatterStream::receive(std::size_t peer, Channel& channel) {
  if (channel.expected == 0) return false;
  Frame& frame = channel.in;
  if (channel.used == frame.size) {
    frame.bytes.resize(kLongestFrame + kPackingSlack);
    frame.size = sizeof(FrameHeader);
    frame.moved = channel.used = 0;
  }
  if (frame.moved == frame.size) return add_piece(peer, channel);
  // Never beyond the frame, since the peer may have gone on to its next call.
  const std::size_t received =
      mesh_.receive_some(peer, std::span(frame.bytes).first(frame.size).subspan(frame.moved));
  frame.moved += received;
  if (channel.used == 0 && frame.moved == frame.size) {
    FrameHeader theirs;
    std::memcpy(&theirs, frame.bytes.data(), sizeof(theirs));
    FrameHeader ours = header_;
    ours.bytes = std::clamp(theirs.bytes, sizeof(theirs) + sizeof(std::uint32_t), kLongestFrame);
    check_same_call(mesh_, peer, ours, theirs);
    frame.size = theirs.bytes;
    channel.used = sizeof(theirs);
  }
  return received > 0;
}

bool ScatterStream::add_piece(std::size_t peer, Channel& channel) {
  const auto piece = std::span(channel.in.bytes).first(channel.in.size).subspan(channel.used);
  std::uint32_t number = UINT32_MAX;
  if (piece.size() >= sizeof(number)) std::memcpy(&number, piece.data(), sizeof(number));
  if (number >= units_.size()) fail("{} sent sums for no block", mesh_.name(peer));
  const Unit& unit = units_[number];
  if (!unit.filled) return false;

  // One peer's pieces of a unit come in the order of the steps.
  const std::span<const Move> moves = moves_of(number);
  std::size_t index = unit.next_move;
  while (index < moves.size() &&
         (moves[index].outgoing || moves[index].peer != peer || received_[unit.first_flag + index]))
    ++index;
  if (index == moves.size()) fail("{} sent a block's sums twice", mesh_.name(peer));
  const std::span<IntegerPair> pairs = pairs_of(number, moves[index]);
  if (moves[index].final) std::ranges::fill(pairs, IntegerPair{});
  try {
    channel.used += sizeof(number) + add_packed(piece.subspan(sizeof(number)), pairs);
  } catch (const Error& error) {
    fail("{} sent {}", mesh_.name(peer), error.what());
  }
  received_[unit.first_flag + index] = true;
  --channel.expected;
  advance(number);
  return true;
}

}  // namespace treering
