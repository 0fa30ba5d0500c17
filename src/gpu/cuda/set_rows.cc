#include "gpu/cuda/set_rows.h"

#include <algorithm>

namespace treering::gpu {

SetRows::SetRows(const DeviceSetup& setup, std::span<const Range> ranges, const Stream& stream,
                 DeviceMemory& memory, ThreadPool& pool)
    : stream_(stream), memory_(memory), params_(setup.params), sets_(ranges.size()) {
  std::uint32_t most_rows = 0;
  for (std::size_t i = 0; i < sets_.size(); ++i) {
    const Dataset& data = setup.data.sets[i];
    const Range range = ranges[i];
    Set& set = sets_[i];
    set.range = range;
    most_rows = std::max(most_rows, static_cast<std::uint32_t>(range.size()));
    set.labels.values = {nullptr, range.size(), data.targets, range.size()};
    const auto labels_of = [&](std::size_t target) {
      return std::span(data.labels).subspan(target * data.rows() + range.begin, range.size());
    };
    for (std::size_t target = 0; data.targets > 1 && target < data.targets; ++target) {
      std::ranges::copy(labels_of(target), std::back_inserter(set.own_labels));
    }
    memory.plan_copy(set.labels.values.data, data.targets > 1 ? set.own_labels : labels_of(0));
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
  memory.plan_copy(quantiles_, params_.quantile_alpha);
  const auto is_area = [](const MetricSpec& metric) { return metric.is_area(); };
  if (setup.outputs > 1 || std::ranges::none_of(params_.metrics, is_area)) return;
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
  for (Set& set : sets_) set.own_labels = std::vector<float>();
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

Scores<const float> SetRows::predict(std::size_t set, Link link) const {
  if (link == Link::kIdentity) return margins(set).view();
  Scores<float> predictions = margins(set);
  predictions.data = predictions_;
  apply_link(stream_.use(), link, margins(set).view(), predictions);
  return predictions.view();
}

void SetRows::fetch_ranks(std::size_t set, double weight_scale, Pinned& ranks) const {
  const auto rows = static_cast<std::uint32_t>(margins(set).rows);
  rank_rows(stream_.use(), predict(set, link_of(params_.objective)).data, rows, labels(set),
            weight_scale, ranking_);
  ranks.fetch(ranking_.ranks, rows * sizeof(Rank));
}

}  // namespace treering::gpu
