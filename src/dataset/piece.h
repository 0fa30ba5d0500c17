#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include "base/buffer.h"
#include "base/range.h"
#include "base/rows.h"
#include "base/schema.h"

namespace treering {

inline constexpr Range kAllFeatures = {0, kMaxFeatures};

// Rows, of which dense ones may start at a later feature than the first.
struct Window {
  Rows rows;
  std::size_t first_feature = 0;

  const float* cell(std::size_t row, std::size_t feature) const {
    return rows.values + row * rows.width + (feature - first_feature);
  }

  // As Rows::for_each.
  template <class Visit>
  void for_each(std::size_t row, Range features, Visit visit) const {
    rows.for_each(row, features.begin - first_feature, features.end - first_feature,
                  [&](std::size_t column, float value) { visit(first_feature + column, value); });
  }
};

// Room for the few rows that a RowReader makes at a time.
struct Tile {
  Buffer<float> values;
  Buffer<std::uint64_t> offsets;
  Buffer<std::uint32_t> features;
  std::unique_ptr<Tile> for_source;  // where a reader has another behind it
};

class DeviceRows;

// Values that do not lie in memory as Rows. Many threads may read at once.
class RowReader {
 public:
  virtual ~RowReader() = default;

  virtual bool sparse() const = 0;

  // The first of `rows`, at least one, with at least `features`. They last until `tile` is reused.
  virtual Window read(Range rows, Range features, Tile& tile) const = 0;

  // Null unless the values are in a GPU's memory. `read` then copies them to the host.
  virtual const DeviceRows* on_device() const { return nullptr; }
};

// A run of rows, and its place among all workers' rows. For training, values are finite or missing.
struct Piece {
  std::uint64_t first_row = 0;
  Rows rows;                            // with a reader, only the count and the number of features
  std::shared_ptr<const void> storage;  // keeps the values alive, unless the caller does
  std::shared_ptr<const RowReader> reader;

  bool sparse() const { return reader ? reader->sparse() : rows.sparse(); }
  const DeviceRows* on_device() const { return reader ? reader->on_device() : nullptr; }

  // As RowReader::read.
  Window read(Range some, Range features, Tile& tile) const {
    if (!reader) return {rows.slice(some.begin, some.end)};
    const std::size_t end = std::min(features.end, rows.width);
    return reader->read(some, {std::min(features.begin, end), end}, tile);
  }
};

}  // namespace treering
