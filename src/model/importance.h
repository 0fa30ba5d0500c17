#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "model/model.h"

namespace treering {

// A statistic of the splits on a feature: their count, mean gain, mean cover, or the two totals.
enum class Importance : std::uint8_t { kWeight, kGain, kCover, kTotalGain, kTotalCover };

// Parses XGBoost's name of an importance type, and throws InputError for any other.
Importance importance_named(std::string_view name);

// Returns the importance of each feature that at least one split uses.
std::map<std::uint32_t, float> feature_importance(std::span<const Tree> trees, Importance kind);

// Returns the same values, with the most important feature first.
std::vector<std::pair<std::uint32_t, float>> ranked_importance(std::span<const Tree> trees,
                                                               Importance kind);

}  // namespace treering
