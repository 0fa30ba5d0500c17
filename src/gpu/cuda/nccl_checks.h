#pragma once

// NCCL's links are not ours, and may flip bits. So checks follow the values in each buffer, NCCL
// reduces them too, and each GPU verifies what it has received.
//
// - A sum of integers has linear checksums, whose sum is the checksum of the sum.
// - A minimum or maximum of integers has a copy of the values, which must give the same result.
// - Floats have a copy too. Their result depends on the order of the ranks, which NCCL chooses by a
//   value's place in the call. So the copy is reduced in a second call of the same size.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "gpu/cuda/pinned.h"
#include "treering/reducer.h"

namespace treering::gpu {

// The size of a buffer for `count` values and their checks. It never falls as `count` rises.
std::size_t bytes_with_checks(std::size_t count, const Reducer& reducer);

// The same for an array of `count` items that consist of such values, counted in items.
template <class Item>
std::size_t items_with_checks(std::size_t count, const Reducer& reducer) {
  const std::size_t values = count * sizeof(Item) / reducer.element_size;
  return (bytes_with_checks(values, reducer) + sizeof(Item) - 1) / sizeof(Item);
}

// One worker's side of the checks, for one set of communicators.
class NcclChecks {
 public:
  // `all_gpus` counts those of the whole job. No collective may be under way.
  NcclChecks(std::vector<Stream> streams, std::size_t all_gpus);

  // Queues an allreduce in place of that many values, with a buffer for each GPU.
  using Allreduce = std::function<void(std::span<void* const>, std::size_t)>;

  // Queues the checks, `allreduce` and the verification, and waits for none of them.
  void reduce(std::span<void* const> buffers, std::size_t count, const Reducer& reducer,
              const Allreduce& allreduce);

  // The number of a GPU that has received damaged values in any call. The streams must be idle.
  std::optional<int> damaged_gpu() const;

 private:
  std::uint32_t* flag(std::size_t index) const;

  std::vector<Stream> streams_;
  std::size_t all_gpus_;
  std::deque<Pinned>
      flags_;  // kernels write to these only on damage, so reading them costs nothing
  std::uint64_t calls_ = 0;
};

}  // namespace treering::gpu
