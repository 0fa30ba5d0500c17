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

// A view of some rows. Dense ones may leave out the features before `first_feature`.
struct Window {
  Rows rows;
  std::size_t first_feature = 0;

  const float* cell(std::size_t row, std::size_t feature) const {
    return rows.values + row * rows.width + (feature - first_feature);
  }

  // Like Rows::for_each, with features numbered as in the whole row.
  template <class Visit>
  void for_each(std::size_t row, Range features, Visit visit) const {
    rows.for_each(row, features.begin - first_feature, features.end - first_feature,
                  [&](std::size_t column, float value) { visit(first_feature + column, value); });
  }
};

// Scratch memory for the few rows that a RowReader produces at a time.
struct Tile {
  Buffer<float> values;
  Buffer<std::uint64_t> offsets;
  Buffer<std::uint32_t> features;
  std::unique_ptr<Tile> for_source;  // for a reader that wraps another reader
};

class DeviceRows;

// Produces Rows from values that are stored in another form or place. Many threads may read at
// once.
class RowReader {
 public:
  virtual ~RowReader() = default;

  virtual bool sparse() const = 0;

  // Returns a non-empty prefix of `rows`, with at least the requested `features`. The result is
  // valid until `tile` is reused.
  virtual Window read(Range rows, Range features, Tile& tile) const = 0;

  // Null unless the values are in a GPU's memory. `read` then copies them to the host.
  virtual const DeviceRows* on_device() const { return nullptr; }
};

// Consecutive rows that one worker holds, and their position among all workers' rows. For training,
// values are finite or missing.
struct Piece {
  std::uint64_t first_row = 0;
  Rows rows;                            // with a reader, only the count and the number of features
  std::shared_ptr<const void> storage;  // keeps the values alive, unless the caller does
  std::shared_ptr<const RowReader> reader;

  bool sparse() const { return reader ? reader->sparse() : rows.sparse(); }
  const DeviceRows* on_device() const { return reader ? reader->on_device() : nullptr; }

  // See RowReader::read.
  Window read(Range some, Range features, Tile& tile) const {
    if (!reader) return {rows.slice(some.begin, some.end)};
    const std::size_t end = std::min(features.end, rows.width);
    return reader->read(some, {std::min(features.begin, end), end}, tile);
  }
};

}  // namespace treering
