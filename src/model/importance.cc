#include "model/importance.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.h"
#include "base/text.h"
#include "model/tree_walk.h"

namespace treering {

Importance importance_named(std::string_view name) {
  constexpr std::array<std::string_view, 5> kNames = {"weight", "gain", "cover", "total_gain",
                                                      "total_cover"};
  const auto* const found = std::ranges::find(kNames, name);
  if (found == kNames.end()) {
    refuse("the importance type {} is unknown; use weight, gain, cover, total_gain or total_cover",
           quote(name));
  }
  return static_cast<Importance>(found - kNames.begin());
}

std::map<std::uint32_t, float> feature_importance(std::span<const Tree> trees, Importance kind) {
  struct Sums {
    double splits = 0;
    double total = 0;
  };
  const bool of_gain = kind == Importance::kGain || kind == Importance::kTotalGain;
  std::map<std::uint32_t, Sums> sums;
  for_each_split(trees, [&](const Node& node) {
    Sums& sum = sums[node.feature];
    sum.splits += 1;
    sum.total += of_gain ? node.gain : node.cover;
  });
  const bool mean = kind == Importance::kGain || kind == Importance::kCover;
  std::map<std::uint32_t, float> scores;
  for (const auto& [feature, sum] : sums) {
    // JSON has no infinity.
    constexpr double kLargest = std::numeric_limits<float>::max();
    const double score = std::clamp(mean ? sum.total / sum.splits : sum.total, -kLargest, kLargest);
    scores[feature] = static_cast<float>(kind == Importance::kWeight ? sum.splits : score);
  }
  return scores;
}

std::vector<std::pair<std::uint32_t, float>> ranked_importance(std::span<const Tree> trees,
                                                               Importance kind) {
  const auto by_feature = feature_importance(trees, kind);
  std::vector<std::pair<std::uint32_t, float>> scores(by_feature.begin(), by_feature.end());
  std::ranges::stable_sort(scores, std::greater{}, [](const auto& of) { return of.second; });
  return scores;
}

}  // namespace treering
