#include "dataset/marked_values.h"

#include <algorithm>

#include "dataset/schema/column_kind.h"
#include "formats/cells/cells.h"
#include "formats/cells/dates.h"

namespace treering {
namespace {

// The value that the parser would have given to a marker.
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

}  // namespace

void apply_markers(ParsedChunk& chunk, const Schema& schema) {
  for (const auto [marker, kind] : marked_values(schema.reading.missing)) {
    for (std::size_t i = 0; i < chunk.values.size(); ++i) {
      if (chunk.values[i] != marker) continue;
      const std::size_t feature = chunk.offsets.empty() ? i % chunk.width : chunk.features[i];
      if (kind_of(schema, feature) != ColumnKind::kNames && schema.reading.time_of(feature) == kind)
        chunk.values[i] = kMissing;
    }
  }
}

Recoding recoding_for_marker(const Schema& schema, float marker, TimeKind kind) {
  Recoding recoding{schema.features, marker};
  if (std::isnan(marker)) return recoding;
  // A named category is never made missing, even if its code equals the marker.
  for (std::uint32_t i = 0; i < schema.info.size(); ++i) {
    if (kind_of(schema, i) == ColumnKind::kNames)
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
