#include "learn/auc.h"

#include <limits>

#include "base/fixed_point.h"
#include "base/radix_sort.h"

namespace treering {
namespace {

// The rows of one class by prediction, with equal predictions joined.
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

struct Area {
  __int128 twice_pairs = 0;  // in the right order, weighted
  std::int64_t positive = 0;
  std::int64_t negative = 0;

  Area& operator+=(const Area& other) {
    twice_pairs += other.twice_pairs;
    positive += other.positive;
    negative += other.negative;
    return *this;
  }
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

}  // namespace

std::vector<Rank> rank_rows(std::span<const float> predictions, const Dataset& data,
                            double weight_scale) {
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
  std::vector<Rank> ranks;
  ranks.reserve(entries.size());
  for (const auto [key, row] : entries) {
    ranks.push_back({key, class_weights(data.labels[row], data.weight(row), weight_scale)});
  }
  return ranks;
}

double global_auc(Group& group, std::span<const Rank> ranks) {
  Ranking positives;
  Ranking negatives;
  Area area;
  for (const auto& [key, weights] : ranks) {
    positives.add(key, weights.positive);
    negatives.add(key, weights.negative);
    area += {0, weights.positive, weights.negative};
  }
  for (const Ranking& theirs : group.allgather_values(positives)) {
    area.twice_pairs += count_pairs(theirs, negatives);
  }
  area = group.allreduce_value(area, sum_of<Area>());
  if (area.positive == 0 || area.negative == 0) return std::numeric_limits<double>::quiet_NaN();
  return static_cast<double>(area.twice_pairs) /
         static_cast<double>(2 * __int128{area.positive} * area.negative);
}

}  // namespace treering
