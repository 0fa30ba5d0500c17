#include "gpu/cuda/set_scores.h"

#include <algorithm>

namespace treering::gpu {

std::vector<ExactSum> SetScores::sum_losses(std::size_t set, RowMetric metric) {
  for (Shard& shard : shards_) shard.sets.fetch_losses(set, metric, shard.fetched);
  links_.value().wait();
  std::vector<ExactSum> totals(metric.sums(outputs_));
  for (const Shard& shard : shards_) {
    const auto* const limbs = reinterpret_cast<const ExactSum::Limbs*>(shard.fetched.data());
    for (std::size_t k = 0; k < totals.size(); ++k) totals[k] += ExactSum(limbs[k]);
  }
  return totals;
}

std::vector<float> SetScores::predictions(std::size_t set, Link link) {
  for (Shard& shard : shards_) {
    const Scores<const float> own = shard.sets.predict(set, link);
    shard.fetched.fetch(own.data, own.rows * outputs_ * sizeof(float));
  }
  links_.value().wait();
  const std::size_t rows = sets_[set].rows();
  std::vector<float> values(rows * outputs_);
  for (const Shard& shard : shards_) {
    const auto* const own = reinterpret_cast<const float*>(shard.fetched.data());
    const Range range = shard.sets.range(set);
    for (std::size_t k = 0; k < outputs_; ++k)
      std::copy_n(own + k * range.size(), range.size(), values.data() + k * rows + range.begin);
  }
  return values;
}

std::vector<Rank> SetScores::rank(std::size_t set, double weight_scale) {
  for (Shard& shard : shards_) shard.sets.fetch_ranks(set, weight_scale, shard.fetched);
  links_.value().wait();
  std::vector<Rank> ranks;
  for (const Shard& shard : shards_) {
    const auto* const own = reinterpret_cast<const Rank*>(shard.fetched.data());
    const auto added = ranks.insert(ranks.end(), own, own + shard.sets.margins(set).rows);
    std::ranges::inplace_merge(ranks, added, {}, &Rank::key);
  }
  return ranks;
}

}  // namespace treering::gpu
