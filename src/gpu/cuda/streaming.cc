#include "gpu/cuda/streaming.h"

#include <algorithm>

#include "base/error.h"
#include "base/memory.h"
#include "base/system.h"
#include "base/text.h"

namespace treering::gpu {
namespace {

constexpr std::size_t kMostHeadroom = std::size_t{1} << 30;

// Pinned memory cannot be swapped out, so the rest of the host keeps an eighth of what is free.
std::size_t pinnable_memory(std::uint64_t limit) {
  const std::uint64_t allowed =
      limit == 0 ? UINT64_MAX : limit - std::min(limit, resident_memory());
  return std::min(spare_memory() / 8 * 7, allowed);
}

// The plan for one GPU, while it is being made.
class Fit {
 public:
  Fit(RawShard& raw, std::size_t shards_on_gpu, const Tuning& tuning)
      : raw_(raw), shards_on_gpu_(shards_on_gpu), tuning_(tuning) {}

  std::size_t free_bytes() const {
    return available_memory(raw_.stream(), tuning_.memory_bytes) / shards_on_gpu_;
  }

  // All that the shard will have taken on one side by the time that its rows are binned.
  std::size_t need(const Shard& shard, Side side) const {
    return shard.memory.planned_bytes(side) + shard.bins.bytes_for_entries(entries_, side) +
           (side == Side::kDevice ? raw_.bytes_for_a_pass() : 0);
  }

  // Sparse entries are counted only if their upper bound does not fit, since that takes a pass.
  bool holds_all(const Shard& shard, const Dataset& set, ThreadPool& pool) {
    const std::size_t free = room();
    entries_ = shard.bins.most_entries(raw_);
    if (need(shard, Side::kDevice) <= free) return true;
    entries_ = shard.bins.count_entries(set, raw_.rows(), pool);
    return need(shard, Side::kDevice) <= free;
  }

  Residency stream_all() {
    raw_.evict();
    raw_.stream().synchronise();
    return {.has_copies = false,
            .entries_by_row = Side::kHost,
            .panel_bytes = 0,
            .entries_by_column = Side::kHost,
            .validation_bytes = 0};
  }

  // `shard` must be planned by `stream_all`. Every level reads the entries by row and the panels,
  // but only its splits' entries by column. Validation sets are read once for a tree.
  Residency fill(const Shard& shard, std::size_t reserved) const {
    const std::size_t least = need(shard, Side::kDevice);
    if (least > available_memory(raw_.stream())) refuse_device_memory(raw_.stream(), least);
    // A GPU that is filled on purpose leaves more, since its pool allocates in large steps.
    std::size_t left = room();
    left -= std::min(left, least + reserved + std::min(left / 8, kMostHeadroom / 2));
    const auto side_for = [&](std::size_t bytes) {
      if (bytes > left) return Side::kHost;
      left -= bytes;
      return Side::kDevice;
    };
    Residency residency{.has_copies = false};
    residency.entries_by_row = side_for(entries_ * BinnedShard::kEntryBytesByRow);
    residency.panel_bytes = std::min(left, shard.bins.panel_bytes());
    left -= residency.panel_bytes;
    residency.entries_by_column = side_for(entries_ * BinnedShard::kEntryBytesByColumn);
    residency.validation_bytes = left;
    return residency;
  }

 private:
  // NCCL's buffers, the kernels' code and arrays that grow are allocated later.
  std::size_t room() const {
    const std::size_t free = free_bytes();
    return free - std::min(free / 32, kMostHeadroom);
  }

  RawShard& raw_;
  std::size_t shards_on_gpu_;
  const Tuning& tuning_;
  std::uint64_t entries_ = 0;
};

}  // namespace

std::string Streaming::notice() const {
  return fmt::format(
      "warning: on {}, training needs {} and has {} on {}, so {} of rows stream from host memory; "
      "that is slower, and the model is the same",
      host_name(), show_bytes(device_bytes + host_bytes), show_bytes(free_bytes),
      count_of(gpus, "GPU"), show_bytes(host_bytes));
}

bool Streaming::fits_host() const {
  return host_bytes == 0 || host_bytes <= pinnable_memory(memory_limit);
}

void Streaming::refuse_host_memory() const {
  const std::size_t pinnable = pinnable_memory(memory_limit);
  fail(
      "{} has too little memory for the rows that do not fit on its GPUs: {} of pinned memory is "
      "needed, and {}\n  next: use more GPUs or hosts, give the job more memory or a higher "
      "memory_limit, use smaller "
      "validation sets, or use device=cpu",
      host_name(), show_bytes(host_bytes),
      host_bytes > pinnable ? show_bytes(pinnable) + " can be spared"
                            : "the NVIDIA driver could not pin that much");
}

Streaming fit_shards(const DeviceSetup& setup, std::deque<RawShard>& raw, ThreadPool& pool,
                     const Tuning& tuning, const PlanShards& plan) {
  std::vector<Residency> residencies(raw.size());
  std::vector<Fit> fits;
  fits.reserve(raw.size());
  std::vector<std::size_t> too_small;
  Shards* shards = &plan(residencies);
  for (std::size_t i = 0; i < raw.size(); ++i) {
    const auto shards_on_gpu = std::ranges::count(
        raw, raw[i].stream().device, [](const RawShard& shard) { return shard.stream().device; });
    Fit& fit = fits.emplace_back(raw[i], static_cast<std::size_t>(shards_on_gpu), tuning);
    if (!fit.holds_all((*shards)[i], setup.data.sets[0], pool)) too_small.push_back(i);
  }
  if (too_small.empty()) return {};

  for (const std::size_t i : too_small) residencies[i] = fits[i].stream_all();
  shards = &plan(residencies);
  for (const std::size_t i : too_small)
    residencies[i] = fits[i].fill((*shards)[i], bytes_for_gathering(setup.budget.kept_bytes));
  shards = &plan(residencies);

  Streaming streaming{.memory_limit = setup.params.memory_limit};
  for (const std::size_t i : too_small) {
    const std::size_t host_bytes = fits[i].need((*shards)[i], Side::kHost);
    if (host_bytes == 0) continue;
    ++streaming.gpus;
    streaming.free_bytes += fits[i].free_bytes();
    streaming.device_bytes += fits[i].need((*shards)[i], Side::kDevice);
    streaming.host_bytes += host_bytes;
  }
  if (!streaming.fits_host()) streaming.refuse_host_memory();
  return streaming;
}

}  // namespace treering::gpu
