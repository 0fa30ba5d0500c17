#pragma once

// Helpers for the implementations of RowReader.

#include <algorithm>
#include <memory>
#include <span>
#include <utility>

#include "dataset/piece.h"

namespace treering {

// A tile of this many values fits in a core's L2 cache.
inline constexpr std::size_t kTileValues = 1U << 15;

// The prefix of `rows` that fits a dense tile. For wide rows the tile grows, so that reading a
// column-major source still uses whole cache lines.
inline Range dense_tile(Range rows, std::size_t width) {
  constexpr std::size_t kFewestRows = 32;
  constexpr std::size_t kMostValues = 1U << 22;
  width = std::max<std::size_t>(width, 1);
  const std::size_t fewest = std::clamp<std::size_t>(kMostValues / width, 1, kFewestRows);
  return {rows.begin, std::min(rows.end, rows.begin + std::max(kTileValues / width, fewest))};
}

// The same for sparse rows.
inline Range sparse_tile(Range rows, const std::uint64_t* offsets) {
  const auto ends = std::span(offsets + rows.begin + 1, std::min(rows.size(), kTileValues));
  const auto fitting = static_cast<std::size_t>(
      std::ranges::upper_bound(ends, offsets[rows.begin] + kTileValues) - ends.begin());
  return {rows.begin, rows.begin + std::max<std::size_t>(fitting, 1)};
}

inline Tile& source_tile(Tile& tile) {
  if (!tile.for_source) tile.for_source = std::make_unique<Tile>();
  return *tile.for_source;
}

// Fills a tile with sparse rows.
class SparseWriter {
 public:
  explicit SparseWriter(Tile& tile) : tile_(tile) {
    tile.values.clear();
    tile.features.clear();
    tile.offsets.assign(1, 0);
  }

  void add(std::size_t feature, float value) {
    tile_.features.push_back(static_cast<std::uint32_t>(feature));
    tile_.values.push_back(value);
  }
  void end_row() { tile_.offsets.push_back(tile_.values.size()); }
  bool full() const { return tile_.values.size() + tile_.offsets.size() >= kTileValues; }

  Window window() const {
    return {{tile_.offsets.size() - 1, tile_.values.data(), 0, tile_.offsets.data(),
             tile_.features.data()}};
  }

 private:
  Tile& tile_;
};

inline Piece lazy_piece(std::size_t rows, std::size_t features,
                        std::shared_ptr<const RowReader> reader) {
  return {.rows = {.count = rows, .width = features}, .reader = std::move(reader)};
}

}  // namespace treering
