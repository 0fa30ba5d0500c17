#include "gpu/cuda/set_rows.h"

#include <algorithm>

namespace treering::gpu {

SetRows::SetRows(const DeviceSetup& setup, std::span<const Range> ranges, const Stream& stream,
                 DeviceMemory& memory, ThreadPool& pool)
    : stream_(stream), objective_(setup.params.objective), sets_(ranges.size()) {
  std::uint32_t most_rows = 0;
  for (std::size_t i = 0; i < sets_.size(); ++i) {
    const Dataset& data = setup.data.sets[i];
    const Range range = ranges[i];
    Set& set = sets_[i];
    most_rows = std::max(most_rows, static_cast<std::uint32_t>(range.size()));
    memory.plan_copy(set.labels.labels, std::span(data.labels).subspan(range.begin, range.size()));
    if (!data.weights.empty()) {
      memory.plan_copy(set.labels.weights,
                       std::span(data.weights).subspan(range.begin, range.size()));
    }
    set.margins = {nullptr, range.size(), setup.outputs, range.size()};
    memory.plan(set.margins.data, range.size() * setup.outputs);
    if (i == 0) continue;
    const RowPacker& packer = packers_.emplace_back(data, range, setup.data.schema.features, pool);
    memory.plan(set.packed, packer.bytes(packer.all()));
  }
  memory.plan(predictions_, most_rows * setup.outputs);
  memory.plan(limbs_, std::tuple_size_v<ExactSum::Limbs>);
  if (std::ranges::count(setup.params.metrics, Metric::kAuc) == 0) return;
  stream.use();
  for (const Range range : ranges) {
    ranking_.scratch_bytes =
        std::max(ranking_.scratch_bytes, scratch_to_rank(static_cast<std::uint32_t>(range.size())));
  }
  memory.plan(ranking_.keys, std::size_t{2} * most_rows);
  memory.plan(ranking_.rows, std::size_t{2} * most_rows);
  memory.plan(ranking_.scratch, ranking_.scratch_bytes);
  memory.plan(ranking_.ranks, most_rows);
}

void SetRows::load(Uploader& uploader) {
  for (std::size_t i = 1; i < sets_.size(); ++i) {
    sets_[i].raw = packers_[i - 1].upload(packers_[i - 1].all(), sets_[i].packed, uploader);
  }
  packers_.clear();
}

void SetRows::reset_margins(const float* base_margins) const {
  for (const Set& set : sets_) fill_margins(stream_.use(), set.margins, base_margins);
}

void SetRows::add_to_validation_sets(const Forest& forest) const {
  for (const Set& set : std::span(sets_).subspan(1)) {
    add_trees(stream_.use(), set.raw, forest, set.margins);
  }
}

Scores<const float> SetRows::predict(std::size_t set) const {
  Scores<float> predictions = margins(set);
  predictions.data = predictions_;
  gpu::predict(stream_.use(), objective_, margins(set).view(), predictions);
  return predictions.view();
}

void SetRows::fetch_losses(std::size_t set, Metric metric, Pinned& limbs) const {
  sum_losses(stream_.use(), metric, predict(set), labels(set), limbs_);
  limbs.fetch(limbs_, sizeof(ExactSum::Limbs));
}

void SetRows::fetch_ranks(std::size_t set, double weight_scale, Pinned& ranks) const {
  const auto rows = static_cast<std::uint32_t>(margins(set).rows);
  rank_rows(stream_.use(), predict(set).data, rows, labels(set), weight_scale, ranking_);
  ranks.fetch(ranking_.ranks, rows * sizeof(Rank));
}

}  // namespace treering::gpu
