#include "gpu/cuda/set_rows.h"

#include <algorithm>

namespace treering::gpu {

Range rows_of_shard(const Dataset& set, std::size_t shards, std::size_t index) {
  const Range even = part_of(set.rows(), shards, index);
  if (set.query_starts.empty()) return even;
  return {*std::ranges::lower_bound(set.query_starts, even.begin),
          *std::ranges::lower_bound(set.query_starts, even.end)};
}

SetRows::SetRows(const DeviceSetup& setup, std::span<const Range> ranges,
                 const Residency& residency, DeviceMemory& memory, ThreadPool& pool)
    : data_(setup.data.sets),
      stream_(memory.stream()),
      memory_(memory),
      params_(setup.params),
      sets_(ranges.size()),
      ordered_(setup, ranges, memory) {
  std::uint32_t most_rows = 0;
  std::size_t room = residency.validation_bytes;
  for (std::size_t i = 0; i < sets_.size(); ++i) {
    const Dataset& data = setup.data.sets[i];
    const Range range = ranges[i];
    Set& set = sets_[i];
    set.range = range;
    most_rows = std::max(most_rows, static_cast<std::uint32_t>(range.size()));
    memory.plan(set.labels, range.size() * data.targets);
    memory.plan(set.weights, data.weights.empty() ? 0 : range.size());
    set.margins = {nullptr, range.size(), setup.outputs, range.size()};
    memory.plan(set.margins.data, range.size() * setup.outputs);
    if (i == 0) continue;
    const RowPacker& packer = packers_.emplace_back(data, range, setup.data.schema.features, pool);
    const std::size_t bytes = packer.room(packer.all(), stream_.device);
    set.side = bytes <= room ? Side::kDevice : Side::kHost;
    if (set.side == Side::kDevice) room -= bytes;
    memory.plan(set.packed, bytes, set.side);
  }
  memory.plan(predictions_, most_rows * setup.outputs);
  memory.plan_copy(quantiles_, params_.quantile_alpha);
}

void SetRows::load(Uploader& uploader) {
  for (std::size_t i = 1; i < sets_.size(); ++i) {
    const RowPacker& packer = packers_[i - 1];
    sets_[i].raw = packer.upload(packer.all(), sets_[i].packed, uploader, sets_[i].side);
  }
  packers_.clear();
  for (std::size_t i = 0; i < sets_.size(); ++i) {
    const Dataset& data = data_[i];
    const Set& set = sets_[i];
    for (std::size_t target = 0; target < data.targets; ++target) {
      uploader.copy_values(set.labels + target * set.range.size(), data.labels,
                           target * data.rows() + set.range.begin, set.range.size());
    }
    if (!data.weights.empty())
      uploader.copy_values(set.weights, data.weights, set.range.begin, set.range.size());
    ordered_.load(i, set.labels);
  }
}

Labels SetRows::labels(std::size_t set) const {
  const Set& own = sets_[set];
  return {{own.labels, own.range.size(), data_[set].targets, own.range.size()}, own.weights};
}

Loss SetRows::loss() const {
  Loss own = params_.loss();
  own.quantiles = quantiles_;
  return own;
}

void SetRows::reset_margins(const float* base_margins) const {
  for (const Set& set : sets_) fill_margins(stream_.use(), set.margins, base_margins);
}

void SetRows::add_to_validation_sets(const Forest& forest) const {
  for (const Set& set : std::span(sets_).subspan(1)) {
    add_trees(stream_.use(), set.raw, forest, set.margins);
  }
}

Scores<const float> SetRows::predict(std::size_t set, LinkFunction link) const {
  if (link == LinkFunction::kIdentity) return margins(set).view();
  Scores<float> predictions = margins(set);
  predictions.data = predictions_;
  apply_link(stream_.use(), link, margins(set).view(), predictions);
  return predictions.view();
}

}  // namespace treering::gpu
