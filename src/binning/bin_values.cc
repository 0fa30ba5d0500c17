#include "binning/bin_values.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace treering {
namespace {

constexpr std::size_t kCellsPerTile = 1U << 16;

float value_in_bin(const BinLayout& layout, const Column& column, std::uint32_t bin) {
  if (bin >= column.bins) return kMissing;
  if (column.categorical) return static_cast<float>(bin);
  const std::span<const float> cuts = layout.cuts_of(column);
  if (bin > 0) return cuts[bin - 1];
  // Just below a cut of 0 would lie a subnormal number.
  return std::min(cuts[0] - 1, std::nextafter(cuts[0], std::numeric_limits<float>::lowest()));
}

class BinReader final : public RowReader {
 public:
  BinReader(HostBins bins, const BinLayout& layout, std::size_t features, bool sparse)
      : bins_(std::move(bins)), features_(features), sparse_(sparse) {
    for (const HostBins::Cells& cells : bins_.cells) {
      const Column& column = layout.columns[cells.column];
      CellValues& own = cell_values_.emplace_back(CellValues{column.feature});
      const std::size_t codes = cells.bins.empty() ? column.bins + 1 : cells.bins.size();
      for (std::uint32_t code = 0; code < codes; ++code)
        own.by_code.push_back(
            value_in_bin(layout, column, cells.bins.empty() ? code : cells.bins[code]));
    }
    for (const std::uint32_t slot : bins_.slots) {
      const Column& column =
          std::ranges::upper_bound(layout.columns, slot, {}, &Column::first_slot)[-1];
      entry_values_.emplace_back(column.feature,
                                 value_in_bin(layout, column, slot - column.first_slot));
    }
  }

  bool sparse() const override { return sparse_; }

  Window read(Range rows, Range /*features*/, Tile& tile) const override {
    const std::size_t width = sparse_ ? bins_.cells.size() + kUsualEntries : features_;
    rows.end =
        std::min(rows.end, rows.begin + std::max<std::size_t>(kCellsPerTile / (width + 1), 1));
    return {sparse_ ? read_sparse(rows, tile) : read_dense(rows, tile)};
  }

 private:
  static constexpr std::size_t kUsualEntries = 64;

  using Value = std::pair<std::uint32_t, float>;  // with its feature first

  struct CellValues {
    std::uint32_t feature = 0;
    std::vector<float> by_code;
  };

  // Calls `visit(feature, value)`, with a value that may be missing.
  template <class Visit>
  void for_each_value(std::size_t row, Visit visit) const {
    for (std::size_t i = 0; i < cell_values_.size(); ++i) {
      const HostBins::Cells& cells = bins_.cells[i];
      const std::uint8_t* const cell = cells.first + row * cells.stride;
      std::uint16_t code = *cell;
      if (cells.two_bytes) std::memcpy(&code, cell, sizeof code);
      visit(cell_values_[i].feature, cell_values_[i].by_code[code]);
    }
    if (bins_.starts == nullptr) return;
    const auto visit_entries = [&](const auto* entries) {
      for (std::uint64_t i = bins_.starts[row]; i < bins_.starts[row + 1]; ++i)
        std::apply(visit, entry_values_[entries[i]]);
    };
    std::visit(visit_entries, bins_.entries);
  }

  Rows read_dense(Range rows, Tile& tile) const {
    tile.values.assign(rows.size() * features_, kMissing);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      float* const out = tile.values.data() + i * features_;
      for_each_value(rows.begin + i,
                     [out](std::uint32_t feature, float value) { out[feature] = value; });
    }
    return {rows.size(), tile.values.data(), features_};
  }

  Rows read_sparse(Range rows, Tile& tile) const {
    tile.values.clear();
    tile.features.clear();
    tile.offsets.assign(1, 0);
    std::vector<Value> present;
    for (std::size_t row = rows.begin; row < rows.end; ++row) {
      present.clear();
      for_each_value(row, [&](std::uint32_t feature, float value) {
        if (!std::isnan(value)) present.emplace_back(feature, value);
      });
      std::ranges::sort(present, {}, &Value::first);
      for (const auto& [feature, value] : present) {
        tile.features.push_back(feature);
        tile.values.push_back(value);
      }
      tile.offsets.push_back(tile.values.size());
    }
    return {rows.size(), tile.values.data(), 0, tile.offsets.data(), tile.features.data()};
  }

  HostBins bins_;
  std::size_t features_;
  bool sparse_;
  std::vector<CellValues> cell_values_;  // one for each of `bins_.cells`
  std::vector<Value> entry_values_;      // one for each of `bins_.slots`
};

}  // namespace

Piece values_of_bins(HostBins bins, const BinLayout& layout, std::size_t features, bool sparse) {
  const Rows shape{.count = bins.rows, .width = features};
  return {.rows = shape,
          .reader = std::make_shared<BinReader>(std::move(bins), layout, features, sparse)};
}

}  // namespace treering
