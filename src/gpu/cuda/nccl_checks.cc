#include "gpu/cuda/nccl_checks.h"

#include <algorithm>
#include <utility>

#include "base/random.h"
#include "base/range.h"
#include "gpu/kernels/checksums.h"

namespace treering::gpu {
namespace {

// Fewer would add to NCCL's traffic, and more would leave too few threads to hide memory latency.
constexpr std::size_t kValuesInChecksum = 64;
// Values that share a checksum are at least this far apart, so a burst of damage cannot cancel out.
constexpr std::size_t kLeastStride = 256;
constexpr std::size_t kStrideStep = 32;     // a warp then reads whole memory sectors
constexpr std::size_t kCallAlignment = 16;  // in bytes; NCCL is slower on other buffers

std::size_t round_up(std::size_t count, std::size_t step) { return divide_up(count, step) * step; }

bool is_integer_sum(const Reducer& reducer) {
  return reducer.op == Op::kSum && reducer.kind != Kind::kFloat;
}

CheckedBuffer lay_out(void* data, std::size_t count, const Reducer& reducer) {
  CheckedBuffer buffer{data, reducer.element_size, count, count, count};
  if (reducer.kind == Kind::kFloat) {
    buffer.first_check = round_up(count * buffer.width, kCallAlignment) / buffer.width;
  } else if (is_integer_sum(reducer)) {
    const std::size_t stride = round_up(divide_up(count, kValuesInChecksum), kStrideStep);
    buffer.checks = std::min(count, std::max(stride, kLeastStride));
  }
  return buffer;
}

}  // namespace

std::size_t bytes_with_checks(std::size_t count, const Reducer& reducer) {
  const CheckedBuffer buffer = lay_out(nullptr, count, reducer);
  return (buffer.first_check + buffer.checks) * buffer.width;
}

NcclChecks::NcclChecks(std::vector<Stream> streams, std::size_t all_gpus)
    : streams_(std::move(streams)), all_gpus_(all_gpus) {
  for (std::size_t i = 0; i < streams_.size(); ++i) {
    flags_.emplace_back(streams_[i]).reserve(sizeof(std::uint32_t));
    *flag(i) = 0;
    streams_[i].use();
    load_check_kernels();
  }
}

std::uint32_t* NcclChecks::flag(std::size_t index) const {
  return reinterpret_cast<std::uint32_t*>(flags_[index].data());
}

void NcclChecks::reduce(std::span<void* const> buffers, std::size_t count, const Reducer& reducer,
                        const Allreduce& allreduce) {
  // Without a salt, zeros, the result of an earlier call, or a sum that lacks one GPU would pass.
  const std::uint64_t salt = is_integer_sum(reducer) ? RandomKey(++calls_).bits() | 1 : 0;
  for (std::size_t i = 0; i < buffers.size(); ++i)
    write_checks(streams_[i].use(), lay_out(buffers[i], count, reducer), salt);

  const CheckedBuffer layout = lay_out(nullptr, count, reducer);
  if (reducer.kind == Kind::kFloat) {
    std::vector<void*> copies(buffers.begin(), buffers.end());
    for (void*& copy : copies)
      copy = static_cast<std::byte*>(copy) + layout.first_check * layout.width;
    allreduce(buffers, count);
    allreduce(copies, count);
  } else {
    allreduce(buffers, count + layout.checks);
  }

  for (std::size_t i = 0; i < buffers.size(); ++i) {
    verify_checks(streams_[i].use(), lay_out(buffers[i], count, reducer), salt * all_gpus_,
                  flag(i));
  }
}

std::optional<int> NcclChecks::damaged_gpu() const {
  for (std::size_t i = 0; i < streams_.size(); ++i) {
    if (*flag(i) != 0) return streams_[i].device;
  }
  return std::nullopt;
}

}  // namespace treering::gpu
