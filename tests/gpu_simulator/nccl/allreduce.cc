#include "gpu_simulator/nccl/allreduce.h"

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/float_mode.h"
#include "base/range.h"
#include "gpu_simulator/nccl/failure.h"

namespace gpu_simulator::nccl {
namespace {

template <class T, ncclRedOp_t kOp>
T combined(T a, T b) {
  if constexpr (kOp != ncclSum) {
    return kOp == ncclMin ? std::min(a, b) : std::max(a, b);
  } else if constexpr (std::is_floating_point_v<T>) {
    return a + b;
  } else {
    using Unsigned = std::make_unsigned_t<T>;  // it may wrap
    return static_cast<T>(static_cast<Unsigned>(a) + static_cast<Unsigned>(b));
  }
}

template <class T, ncclRedOp_t kOp>
void combine_all(std::span<std::byte> into, const std::byte* from) {
  for (std::size_t at = 0; at < into.size(); at += sizeof(T)) {
    T a;
    T b;
    std::memcpy(&a, &into[at], sizeof a);
    std::memcpy(&b, from + at, sizeof b);
    a = combined<T, kOp>(a, b);
    std::memcpy(&into[at], &a, sizeof a);
  }
}

template <class T>
auto choose(ncclRedOp_t op) {
  switch (op) {
    case ncclSum: return std::pair(sizeof(T), &combine_all<T, ncclSum>);
    case ncclMin: return std::pair(sizeof(T), &combine_all<T, ncclMin>);
    case ncclMax: return std::pair(sizeof(T), &combine_all<T, ncclMax>);
  }
  misuse(ncclInvalidArgument, "the simulator does not support operation {}", int{op});
}

// The size of an element, and how to combine them.
auto choose(Shape shape) {
  switch (shape.type) {
    case ncclInt8: return choose<std::int8_t>(shape.op);
    case ncclUint8: return choose<std::uint8_t>(shape.op);
    case ncclInt32: return choose<std::int32_t>(shape.op);
    case ncclUint32: return choose<std::uint32_t>(shape.op);
    case ncclInt64: return choose<std::int64_t>(shape.op);
    case ncclUint64: return choose<std::uint64_t>(shape.op);
    case ncclFloat32: return choose<float>(shape.op);
    case ncclFloat64: return choose<double>(shape.op);
  }
  misuse(ncclInvalidArgument, "the simulator does not support type {}", int{shape.type});
}

std::string describe(Shape shape) {
  return fmt::format("{} values of type {} with operation {}", shape.count, int{shape.type},
                     int{shape.op});
}

}  // namespace

Allreduce::Allreduce(Machine& machine, std::shared_ptr<Communicator> own, const void* input,
                     void* output, Shape shape, cudaStream_t stream)
    : machine_(&machine),
      own_(std::move(own)),
      input_(input),
      output_(output),
      shape_(shape),
      stream_(stream) {
  const auto [element, combine] = choose(shape);
  combine_ = combine;
  bytes_ = shape.count * element;
  if (this->stream().device != own_->device) {
    misuse(ncclInvalidArgument, "the stream belongs to device {}, and rank {} to device {}",
           this->stream().device, own_->rank, own_->device);
  }
  const std::uint64_t from = address_of(input);
  const std::uint64_t to = address_of(output);
  for (const std::uint64_t address : {from, to}) {
    if (bytes_ != 0) machine.memory.check(own_->device, address, bytes_);
    if (address % element != 0) misuse(ncclInvalidArgument, "{:#x} is misaligned", address);
  }
  if (from != to && std::max(from, to) - std::min(from, to) < bytes_) {
    misuse(ncclInvalidArgument, "the input and the output overlap in part");
  }
  fatal_ = ++machine.counters.collectives == machine.settings.fatal_collective;
  if (bytes_ > 0 &&
      std::ranges::count(machine.settings.flipped_collectives, machine.counters.collectives) > 0) {
    flipped_bit_ = machine.chance.below(8 * bytes_);
  }
}

Stream& Allreduce::stream() const {
  if (stream_ == nullptr) return *machine_->device(own_->device).default_stream;
  return machine_->stream(stream_);
}

void Allreduce::enqueue() const {
  machine_->streams.enqueue(stream(), *this, own_->last_work);
  own_->last_work = {stream().end()};
}

bool Allreduce::all_have_posted(std::uint64_t step) const {
  bool all = true;
  for (const Seat& seat : own_->seats()) {
    if (seat.steps_posted <= step) {
      all = false;
    } else if (const Shape theirs = seat.windows[step % 2].shape; theirs != shape_) {
      // NCCL would hang, or give wrong sums.
      own_->state = ncclInvalidUsage;
      last_error() = fmt::format("mismatched calls: rank {} reduces {}, and rank {} {}", own_->rank,
                                 describe(shape_), &seat - own_->seats().data(), describe(theirs));
      fail(cudaErrorLaunchFailure, "NCCL: {}", last_error());
    }
  }
  return all;
}

// Like NCCL, it takes trees for calls of a middling size, and more than one channel for large ones.
bool Allreduce::needs_a_dead_link() const {
  constexpr std::size_t kSmall = 64;
  constexpr std::size_t kChannelBytes = 32 << 10;
  const DeadLinks dead = machine_->settings.dead_links;
  if (bytes_ > kChannelBytes) return dead == DeadLinks::kOfLaterChannels;
  return dead == DeadLinks::kOfTrees && bytes_ > kSmall && !own_->ring_only;
}

bool Allreduce::peers_are_waiting() const {
  const Seat& own = own_->seats()[own_->rank];
  return std::ranges::all_of(own_->seats(), [&](const Seat& seat) {
    return &seat == &own || seat.steps_posted > own.steps_posted;
  });
}

// As on a ring, each chunk starts at another rank. So a sum of floats depends on its place in the
// call, and is the same in two calls of one size.
void Allreduce::combine(std::uint64_t step, std::span<std::byte> result) const {
  const treering::StandardFloatMode mode;
  const std::size_t element = bytes_ / shape_.count;
  for (std::size_t first = 0; first < own_->ranks; ++first) {
    const treering::Range values = treering::part_of(result.size() / element, own_->ranks, first);
    const auto chunk = result.subspan(values.begin * element, values.size() * element);
    const auto posted = [&](std::size_t turn) {
      const Window& window = own_->seats()[(first + turn) % own_->ranks].windows[step % 2];
      return window.bytes.data() + values.begin * element;
    };
    std::memcpy(chunk.data(), posted(0), chunk.size());
    for (std::size_t turn = 1; turn < own_->ranks; ++turn) combine_(chunk, posted(turn));
  }
}

void Allreduce::flip_within(std::span<std::byte> window) const {
  if (!flipped_bit_) return;
  const std::size_t byte = *flipped_bit_ / 8;
  if (byte >= bytes_done_ && byte - bytes_done_ < window.size())
    window[byte - bytes_done_] ^= std::byte{1} << *flipped_bit_ % 8;
}

bool Allreduce::operator()() {
  if (fatal_) {
    if (machine_->settings.kill_waits && !own_->aborted && !peers_are_waiting()) return false;
    std::raise(SIGKILL);
  }
  if (bytes_ == 0) return true;
  const std::span<std::byte> input = machine_->memory.bytes(own_->device, input_, bytes_);
  const std::span<std::byte> output = machine_->memory.bytes(own_->device, output_, bytes_);
  if (own_->aborted) {
    machine_->chance.scramble(output);
    return true;
  }
  if (needs_a_dead_link()) return false;
  Seat& seat = own_->seats()[own_->rank];
  for (; bytes_done_ < bytes_; bytes_done_ += kWindowBytes, posted_ = false) {
    const std::size_t size = std::min(bytes_ - bytes_done_, kWindowBytes);
    if (!std::exchange(posted_, true)) {
      Window& window = seat.windows[seat.steps_posted % 2];
      window.shape = shape_;
      std::memcpy(window.bytes.data(), &input[bytes_done_], size);
      if (machine_->settings.flips_sent) flip_within({window.bytes.data(), size});
      ++seat.steps_posted;
    }
    const std::uint64_t step = seat.steps_posted - 1;
    if (!all_have_posted(step)) return false;
    combine(step, output.subspan(bytes_done_, size));
    if (!machine_->settings.flips_sent) flip_within(output.subspan(bytes_done_, size));
  }
  return true;
}

}  // namespace gpu_simulator::nccl
