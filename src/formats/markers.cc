#include "formats/markers.h"

#include <algorithm>

#include "base/marker_limit.h"
#include "formats/cells/dates.h"

namespace treering {
namespace {

// A marker as the value that it would be read as.
struct MarkedValue {
  float value = 0;
  TimeKind kind = TimeKind::kNone;

  bool operator==(const MarkedValue&) const = default;
};

std::vector<MarkedValue> marked_values(const Markers& markers) {
  std::vector<MarkedValue> values;
  values.reserve(markers.numbers.size());
  for (const float number : markers.numbers) values.push_back({number});
  for (const std::string& word : markers.words) {
    if (const std::optional<double> seconds = iso_seconds(word))
      values.push_back({narrow(*seconds), kind_of_iso_time(word)});
  }
  return values;
}

bool has_names(const Schema& schema, std::size_t feature) {
  return schema.categorical(feature) && !schema.info[feature].categories.names.empty();
}

template <class T>
void add_distinct(std::vector<T>& values, const std::vector<T>& more) {
  values.insert(values.end(), more.begin(), more.end());
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace

Markers markers_of(const DataOptions& options, const Spelling& spelling) {
  Markers found;
  if (options.missing) found.numbers.push_back(narrow(*options.missing));
  for (const std::string& word : options.missing_words) {
    float value = 0;
    const CellKind kind = classify(word, value, {spelling.point, spelling.thousands});
    if (kind == CellKind::kNumber) {
      found.numbers.push_back(value);
    } else if (const std::optional<double> number = to_number(word)) {
      if (!std::isnan(*number)) found.numbers.push_back(narrow(*number));
    } else if (kind == CellKind::kDate || to_truth(word)) {
      found.words.push_back(word);
    }
  }
  Markers sorted;
  add_markers(sorted, found);
  return sorted;
}

void add_markers(Markers& markers, const Markers& more) {
  add_distinct(markers.numbers, more.numbers);
  add_distinct(markers.words, more.words);
  if (markers.numbers.size() + markers.words.size() <= kMaxMarkers) return;
  refuse("a model can have at most {} markers of missing values; leave such cells empty instead",
         kMaxMarkers);
}

bool is_marker(const Markers& markers, std::string_view cell, CellKind kind, float value) {
  if (kind == CellKind::kNumber || std::isinf(value))
    return std::ranges::binary_search(markers.numbers, value);
  return std::ranges::binary_search(markers.words, cell);
}

void apply_markers(ParsedChunk& chunk, const Schema& schema) {
  for (const auto [marker, kind] : marked_values(schema.reading.missing)) {
    for (std::size_t i = 0; i < chunk.values.size(); ++i) {
      if (chunk.values[i] != marker) continue;
      const std::size_t feature = chunk.offsets.empty() ? i % chunk.width : chunk.features[i];
      if (!has_names(schema, feature) && schema.reading.time_of(feature) == kind)
        chunk.values[i] = kMissing;
    }
  }
}

Recoding recoding_for_marker(const Schema& schema, float marker, TimeKind kind) {
  Recoding recoding{schema.features, marker};
  if (std::isnan(marker)) return recoding;
  // A named category stays, whatever its code happens to be.
  for (std::uint32_t i = 0; i < schema.info.size(); ++i) {
    if (has_names(schema, i))
      recoding.maps.push_back(CodeMap::identity(i, schema.info[i].categories.names.size()));
  }
  for (std::uint32_t i = 0; !schema.reading.times.empty() && i < schema.features; ++i) {
    if (schema.reading.time_of(i) != kind) recoding.unmarked.push_back(i);
  }
  return recoding;
}

Piece without_markers(Piece piece, const Schema& schema, const Reading& own) {
  const std::vector<MarkedValue> gone = marked_values(own.missing);
  for (const MarkedValue& marker : marked_values(schema.reading.missing)) {
    if (std::ranges::find(gone, marker) != gone.end()) continue;
    if (marker.kind != TimeKind::kNone && (own.times.empty() || schema.reading.times.empty()))
      continue;
    piece = recoded_piece(std::move(piece), std::make_shared<Recoding>(recoding_for_marker(
                                                schema, marker.value, marker.kind)));
  }
  return piece;
}

}  // namespace treering
