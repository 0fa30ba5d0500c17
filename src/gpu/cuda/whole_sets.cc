#include "gpu/cuda/whole_sets.h"

#include <algorithm>

namespace treering::gpu {
namespace {

constexpr std::uint64_t kMaxGatheredRows = 1U << 27;
constexpr std::uint64_t kGatheredRowBytes = 48;  // at most, on a worker's first GPU
constexpr std::uint64_t kJoinsBetweenWaits = 16;

std::uint64_t scored_rows(const DeviceSetup& setup) {
  std::uint64_t rows = 0;
  for (const SetTotals& totals : setup.totals.subspan(setup.first_scored_set)) rows += totals.rows;
  return rows;
}

}  // namespace

WholeSets::WholeSets(const DeviceSetup& setup, std::optional<GpuGroup>& links)
    : links_(links),
      needs_query_(
          std::ranges::any_of(setup.params.metrics_or_default(), &MetricSpec::is_over_queries)),
      scored_rows_(scored_rows(setup)) {
  for (std::size_t set = 0; set < setup.data.sets.size(); ++set)
    sets_.push_back({setup.totals[set].rows, setup.data.sets[set].targets});
}

void WholeSets::add_shard(SetRows& sets, const Stream& stream) {
  shards_.push_back({sets, stream});
}

// Labels are gathered again for a new group, since a lost peer may have spoilt them.
void WholeSets::locate(std::size_t set, SetLocation location) {
  sets_[set].location = std::move(location);
  sets_[set].rounds = 0;
}

bool WholeSets::can_gather(std::size_t set) const {
  if (on_one_gpu(set)) return true;
  const bool has_room =
      scored_rows_ * kGatheredRowBytes <= bytes_for_gathering(sets_[set].location.kept_bytes);
  return has_room && sets_[set].rows <= kMaxGatheredRows &&
         (sets_[set].location.alone || links_.value().transport().nccl);
}

void WholeSets::copy_rows(std::size_t set, const Shard& from, const float* values,
                          const Shard& to) const {
  const Range range = from.sets.range(set);
  std::size_t first = 0;  // of the stretch, among this worker's rows
  for (const auto& [first_row, rows] : sets_[set].location.stretches) {
    const std::size_t begin = std::max(first, range.begin);
    const std::size_t end = std::min(first + rows, range.end);
    if (begin < end) {
      to.stream.copy_from_gpu(to.all + first_row + (begin - first), values + (begin - range.begin),
                              from.stream.device, (end - begin) * sizeof(float));
    }
    first += rows;
  }
}

void WholeSets::join(std::size_t set, std::span<const float* const> by_shard) {
  GpuGroup& links = links_.value();
  if (!links.transport().nccl) {
    links.wait();
    for (std::size_t i = 0; i < shards_.size(); ++i)
      copy_rows(set, shards_[i], by_shard[i], shards_[0]);
    links.wait();  // so that the other streams may overwrite their values
    return;
  }
  const std::uint64_t rows = sets_[set].rows;
  std::vector<void*> buffers;
  for (const Shard& shard : shards_) {
    shard.stream.clear(shard.all, rows * sizeof(float));
    copy_rows(set, shard, by_shard[buffers.size()], shard);
    buffers.push_back(shard.all);
  }
  // As integers, the values keep their bits.
  links.allreduce(buffers, rows, sum_of<std::uint32_t>());
  // Loading a kernel, allocating, and copying from ordinary memory may wait until the GPU is idle.
  // Behind a collective with a dead peer that is never, so the first round waits here instead.
  // A launch waits likewise once CUDA's queue is full, which many classes would make it.
  if (sets_[set].rounds == 1 || ++joins_ % kJoinsBetweenWaits == 0) links.wait();
}

void WholeSets::gather_weights(std::size_t set) {
  // A worker may have no weights although others do. Its rows' weights of 1 come from the host.
  std::vector<float> ones;
  for (const Shard& shard : shards_) {
    if (shard.sets.labels(set).weights == nullptr)
      ones.resize(std::max(ones.size(), shard.sets.range(set).size()), 1);
  }
  std::vector<const float*> by_shard;
  by_shard.reserve(shards_.size());
  for (const Shard& shard : shards_) {
    const float* const own = shard.sets.labels(set).weights;
    by_shard.push_back(own != nullptr ? own : ones.data());
  }
  join(set, by_shard);
  shards_[0].stream.copy(sets_[set].weights, shards_[0].all, sets_[set].rows * sizeof(float));
}

void WholeSets::gather_labels(std::size_t set) {
  Set& whole = sets_[set];
  const auto rows = static_cast<std::uint32_t>(whole.rows);
  const bool as_query = needs_query_ && !whole.location.has_queries;
  links_.value().wait();  // allocating could wait for an earlier call, and never give up
  for (Shard& shard : shards_) {
    if (rows <= room_) break;
    shard.sets.memory().resize(shard.all, items_with_checks<float>(rows, sum_of<std::uint32_t>()));
  }
  room_ = std::max(room_, whole.rows);
  const Shard& first = shards_[0];
  first.sets.ordered().make_room(rows);
  if (whole.labels == nullptr) {
    DeviceMemory& memory = first.sets.memory();
    memory.resize(whole.labels, rows * whole.targets);
    memory.resize(whole.weights, whole.location.has_weights ? rows : 0);
    whole.queries = Queries::single(as_query ? rows : 0);
    memory.resize(whole.queries.by_label, whole.queries.rows);
  }

  std::vector<const float*> by_shard(shards_.size());
  for (std::size_t target = 0; target < whole.targets; ++target) {
    for (std::size_t i = 0; i < shards_.size(); ++i)
      by_shard[i] = shards_[i].sets.labels(set).of(target);
    join(set, by_shard);
    first.stream.copy(whole.labels + target * rows, first.all, rows * sizeof(float));
  }
  if (whole.weights != nullptr) gather_weights(set);
  index_queries(first.stream.use(), whole.queries, whole.labels, first.sets.ordered().space());
}

WholeSets::Rows WholeSets::rows(std::size_t set) {
  if (on_one_gpu(set)) return {shards_[0].sets.labels(set), shards_[0].sets.ordered().queries(set)};
  Set& whole = sets_[set];
  if (++whole.rounds == 1) gather_labels(set);
  return {{{whole.labels, whole.rows, whole.targets, whole.rows}, whole.weights}, whole.queries};
}

Predictions WholeSets::gather(std::size_t set, std::span<const Predictions> by_shard) {
  if (on_one_gpu(set)) return by_shard[0];
  std::vector<const float*> values;
  values.reserve(by_shard.size());
  for (const Predictions& own : by_shard) values.push_back(own.values.data);
  join(set, values);
  return {{shards_[0].all, sets_[set].rows}, by_shard[0].link};
}

}  // namespace treering::gpu
