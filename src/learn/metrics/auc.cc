#include "learn/metrics/auc.h"

#include <algorithm>
#include <limits>

#include "base/fixed_point.h"
#include "base/interrupt.h"
#include "base/radix_sort.h"

namespace treering {
namespace {

// The positive or the negative rows, sorted by prediction, with equal predictions merged.
struct Ranking {
  std::vector<std::uint32_t> keys;
  std::vector<std::int64_t> weights;

  void add(std::uint32_t key, std::int64_t weight) {
    if (weight == 0) return;
    if (keys.empty() || keys.back() != key) {
      keys.push_back(key);
      weights.push_back(0);
    }
    weights.back() += weight;
  }

  auto fields() { return std::tie(keys, weights); }
};

__int128 count_pairs(const Ranking& positives, const Ranking& negatives) {
  __int128 twice_pairs = 0;
  std::int64_t below = 0;
  std::size_t next = 0;
  for (std::size_t i = 0; i < positives.keys.size(); ++i) {
    const std::uint32_t key = positives.keys[i];
    while (next < negatives.keys.size() && negatives.keys[next] < key)
      below += negatives.weights[next++];
    const bool tie = next < negatives.keys.size() && negatives.keys[next] == key;
    twice_pairs +=
        __int128{positives.weights[i]} * (2 * below + (tie ? negatives.weights[next] : 0));
  }
  return twice_pairs;
}

Area roc_area(Group& group, std::span<const CurveStep> curve) {
  Ranking positives;
  Ranking negatives;
  Area area;
  for (const auto& [key, weights] : curve) {
    positives.add(key, weights.positive);
    negatives.add(key, weights.negative);
    area.total = area.total + weights;
  }
  for (const Ranking& theirs : group.allgather_values(positives)) {
    area.sum += count_pairs(theirs, negatives);
  }
  return group.allreduce_value(area, sum_of<Area>());
}

Area precision_area(Group& group, std::span<const CurveStep> curve) {
  std::vector<std::uint32_t> keys;  // the distinct keys of the positive rows
  for (const auto& [key, weights] : curve) {
    if (weights.positive > 0 && (keys.empty() || keys.back() != key)) keys.push_back(key);
  }
  for (const auto& theirs : group.allgather_values(std::exchange(keys, {}))) {
    std::ranges::inplace_merge(keys, keys.insert(keys.end(), theirs.begin(), theirs.end()));
  }
  keys.erase(std::ranges::unique(keys).begin(), keys.end());

  // `steps` holds the weight below the first key, at it, between it and the next, and so on.
  std::vector<ClassWeights> steps(2 * keys.size() + 1);
  std::size_t next = 0;
  for (const auto& [key, weights] : curve) {
    while (next < keys.size() && keys[next] < key) ++next;
    ClassWeights& step = steps[2 * next + (next < keys.size() && keys[next] == key ? 1 : 0)];
    step = step + weights;
  }
  group.allreduce(steps, sum_of<std::int64_t>());
  Area area;
  for (const ClassWeights& step : std::views::reverse(steps))
    area += {precision_over(step, area.total), step};
  return area;
}

}  // namespace

std::vector<CurveStep> rank_rows(std::span<const float> predictions, std::span<const float> labels,
                                 const Dataset& data, double weight_scale) {
  struct Entry {
    std::uint32_t key;
    std::uint32_t row;
  };
  Buffer<Entry> entries(predictions.size());
  Buffer<Entry> scratch;
  for (std::uint32_t row = 0; row < entries.size(); ++row) {
    entries[row] = {rank_key(predictions[row]), row};
  }
  radix_sort(std::span(entries), scratch, [](const Entry& entry) { return entry.key; });
  std::vector<CurveStep> curve;
  curve.reserve(entries.size());
  for (const auto [key, row] : entries) {
    if (curve.size() % (1U << 20) == 0) check_interrupt();
    curve.push_back({key, class_weights(labels[row], data.weight(row), weight_scale)});
  }
  return curve;
}

Area global_area(Group& group, Metric metric, std::span<const CurveStep> curve) {
  return metric == Metric::kAuc ? roc_area(group, curve) : precision_area(group, curve);
}

double mean_area(Metric metric, bool classes, std::span<const Area> areas) {
  const bool roc = metric == Metric::kAuc;
  double sum = 0;
  double total_weight = 0;
  for (const auto& [own, total] : areas) {
    if (total.positive == 0 || total.negative == 0) return std::numeric_limits<double>::quiet_NaN();
    const __int128 largest = roc ? 2 * __int128{total.positive} * total.negative : total.positive;
    const double weight = roc && classes ? static_cast<double>(total.positive) : 1;
    sum += weight * (static_cast<double>(own) / static_cast<double>(largest));
    total_weight += weight;
  }
  return sum / total_weight;
}

}  // namespace treering
