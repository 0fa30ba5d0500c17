#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "base/reading.h"

namespace treering {

inline constexpr std::uint32_t kMaxFeatures = 1U << 27;
inline constexpr std::uint32_t kMaxClasses = 10'000;
// Bins and category codes fit 16 bits, with one value left over for "missing".
inline constexpr std::uint32_t kMaxBins = 65'535;

// Whether a number can be the code of one of `count` categories.
inline bool is_code(float value, std::size_t count = kMaxBins) {
  return value >= 0 && value < static_cast<float>(count) && value == std::floor(value);
}

// The values of a categorical column. A value's code is its position.
struct Categories {
  std::vector<std::string> names;
  bool integers = false;  // every name is an integer in decimal

  auto fields() { return std::tie(names, integers); }
  bool operator==(const Categories&) const = default;
};

struct FeatureInfo {
  bool categorical = false;
  Categories categories;

  auto fields() { return std::tie(categorical, categories); }
  bool operator==(const FeatureInfo&) const = default;
};

// What the columns mean. Workers agree on it, and the model keeps it.
struct Schema {
  std::uint32_t features = 0;
  std::vector<std::string> names;    // empty if the data has no header
  std::vector<FeatureInfo> info;     // may be empty if all features are numbers
  std::vector<std::string> classes;  // the names of text labels
  Reading reading;

  bool categorical(std::size_t feature) const {
    return feature < info.size() && info[feature].categorical;
  }

  // Features without names are called f0, f1 and so on, as in XGBoost.
  std::string name_of(std::size_t feature) const {
    return names.empty() ? "f" + std::to_string(feature) : names[feature];
  }

  bool has_categories() const { return std::ranges::any_of(info, &FeatureInfo::categorical); }

  auto fields() { return std::tie(features, names, info, classes, reading); }
  bool operator==(const Schema&) const = default;
};

}  // namespace treering
