#pragma once

#include <deque>
#include <optional>
#include <span>

#include "gpu/cuda/gpu_group.h"
#include "gpu/cuda/phase_marks.h"
#include "gpu/cuda/set_scores.h"
#include "gpu/cuda/split_finder.h"
#include "gpu/cuda/tree_rows.h"
#include "gpu/tuning.h"

namespace treering::gpu {

// One GPU, and its share of the worker's rows. The constructor plans its memory.
struct Shard {
  Shard(const DeviceSetup& setup, const RoundShape& shape, std::span<const Range> ranges,
        const RawShard& raw, const Residency& residency, ThreadPool& pool, const Tuning& tuning);

  // Sends `message` together with the columns that a batch of trees has sampled, and gathers those.
  // Returns where the message is until the next call.
  std::byte* start_trees(std::span<const ColumnMask> masks, Message message);

  Stream stream;
  DeviceMemory memory;
  Mailbox step_mailbox;
  Mailbox tree_mailbox;
  SetRows sets;
  BinnedShard bins;
  GradientRows gradients;
  TreeRows trees;
  SplitFinder finder;
};

// All of a worker's GPUs, which one thread drives.
class Shards {
 public:
  // `raw` has each GPU's rows. `links` must hold the current generation whenever the GPUs sum.
  Shards(const DeviceSetup& setup, const RoundShape& shape, const std::deque<RawShard>& raw,
         std::span<const Residency> residencies, std::optional<GpuGroup>& links, ThreadPool& pool,
         const Tuning& tuning);

  std::size_t size() const { return all_.size(); }
  Shard& operator[](std::size_t index) { return all_[index]; }
  auto begin() { return all_.begin(); }
  auto end() { return all_.end(); }

  GpuGroup& links() const { return links_.value(); }
  SetScores& scores() { return scores_; }
  PhaseMarks& marks() { return marks_; }

  // Call before each round. It clears the histograms, which an aborted collective can corrupt.
  void start_round(const Group& group);

  // Call before margins change. It drops the metrics and gradients that were computed in advance.
  void forget_margins() {
    scores_.forget();
    for (Shard& shard : all_) shard.gradients.forget_early();
  }

  // Whether the job has no other GPU or worker.
  bool alone() const { return workers_ == 1 && size() == 1; }

  // Collective. Combines `count` values at `buffer_of(shard's index)` over all GPUs. The buffers
  // need room for checks: see GpuGroup::allreduce.
  template <class BufferOf>
  void allreduce(BufferOf buffer_of, std::size_t count, const Reducer& reducer) {
    if (alone()) return;
    std::vector<void*> buffers(size());
    for (std::size_t i = 0; i < size(); ++i) buffers[i] = buffer_of(i);
    links().allreduce(buffers, count, reducer);
  }

  // For gradients' magnitudes. They are in the order of their bits, and NCCL's result for integers
  // can be checked in one call. Without NCCL, the call must match that of a CPU worker.
  Reducer max_of_magnitudes() const {
    return !alone() && links().transport().nccl ? max_of<std::int32_t>() : max_of<float>();
  }

  void wait();

 private:
  std::optional<GpuGroup>& links_;
  std::deque<Shard> all_;
  SetScores scores_;
  PhaseMarks marks_;
  std::optional<std::uint32_t> generation_;
  std::size_t workers_ = 1;
};

}  // namespace treering::gpu
