#pragma once

// How rows were read for training. A model keeps this, so that the rows it scores are read alike.
// It holds only what would otherwise change a value without an error, and not a file's dialect.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace treering {

enum class TimeKind : std::uint8_t {
  kNone,
  kDate,   // seconds since 1970 began in UTC
  kClock,  // seconds since midnight, or a duration
};

struct TimeFeature {
  std::uint32_t feature = 0;
  TimeKind kind = TimeKind::kNone;

  auto fields() { return std::tie(feature, kind); }
  bool operator==(const TimeFeature&) const = default;
};

// `features` are in ascending order.
inline std::optional<TimeKind> find_time(const std::vector<TimeFeature>& features,
                                         std::size_t feature) {
  const auto found = std::ranges::lower_bound(features, feature, {}, &TimeFeature::feature);
  if (found == features.end() || found->feature != feature) return std::nullopt;
  return found->kind;
}

// The most markers that a model may keep. Each costs a pass over the rows that the model scores.
inline constexpr std::size_t kMaxMarkers = 256;

// The markers that stand for a missing value. Both lists are sorted.
struct Markers {
  std::vector<float> numbers;      // They apply neither to times nor to named categories.
  std::vector<std::string> words;  // Only those that would be read as a value, such as a date.

  auto fields() { return std::tie(numbers, words); }
  bool operator==(const Markers&) const = default;
};

struct Reading {
  Markers missing;
  std::vector<TimeFeature> times;
  bool base_margins = false;  // The training rows had them, so all rows need them.
  // A model file may have been trained on seconds without saying so. For each feature that its
  // trees split by value, this has the kind of time that the thresholds would suit. It follows from
  // the trees, and is not saved.
  std::optional<std::vector<TimeFeature>> possible_times;

  TimeKind time_of(std::size_t feature) const {
    return find_time(times, feature).value_or(TimeKind::kNone);
  }

  // Whether the feature may be given as times of that kind or, for kNone, as plain numbers.
  bool accepts(std::size_t feature, TimeKind given) const {
    const TimeKind own = time_of(feature);
    if (own == given) return true;
    return own == TimeKind::kNone && possible_times &&
           find_time(*possible_times, feature).value_or(given) == given;
  }

  auto fields() { return std::tie(missing, times, base_margins, possible_times); }
  bool operator==(const Reading& other) const {
    return missing == other.missing && times == other.times && base_margins == other.base_margins;
  }
};

}  // namespace treering
