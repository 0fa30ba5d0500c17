#pragma once

#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "base/buffer.h"
#include "base/threads.h"
#include "binning/bin_layout.h"
#include "cpu/bundles.h"
#include "dataset/dataset.h"

namespace treering {

// A few bundles of dense columns, row by row. Each row is up to four 8-byte words of seven codes:
// the sums of seven bundles fit a core's first cache, and a row lies within one cache line.
struct Panel {
  static constexpr std::size_t kWordLanes = 7;
  static constexpr std::size_t kMaxWords = 4;
  static constexpr std::size_t kMaxLanes = kWordLanes * kMaxWords;

  std::vector<Bundle> lanes;  // without their codes
  std::size_t stride = 0;     // in words
  Buffer<std::uint64_t> words;

  // Where in a row a lane's code is.
  static std::size_t byte_of(std::size_t lane) {
    return lane / kWordLanes * sizeof(std::uint64_t) + lane % kWordLanes;
  }

  Range columns() const { return {lanes.front().columns.begin, lanes.back().columns.end}; }
};

// The values of the other columns that are present, row by row.
struct SparseRows {
  // Zeros after the last row, so that entries can be read in whole groups.
  static constexpr std::size_t kSlack = 8;

  std::vector<std::uint64_t> starts;
  // Counted from the first sparse column's slot.
  std::variant<Buffer<std::uint16_t>, Buffer<std::uint32_t>> slots;
};

// One worker's training rows as bins: by row for histograms, and by column for partitioning. Dense
// columns are kept only if they are few, or all fit `spare_bytes`.
class BinnedMatrix {
 public:
  static constexpr std::size_t kSpareBytes = 32U << 20;

  BinnedMatrix(const Dataset& data, const BinLayout& layout, ThreadPool& pool,
               std::size_t spare_bytes = kSpareBytes);

  std::size_t rows() const { return rows_; }

  std::span<const Panel> panels() const { return panels_; }

  std::size_t affordable_columns() const { return affordable_columns_; }
  bool has_dense_columns() const { return layout_.dense_columns <= affordable_columns_; }
  const std::uint8_t* dense_column(std::size_t column) const {
    return dense_columns_.data() + column * rows_;
  }

  // Lanes are counted through all panels.
  std::size_t lanes() const { return lane_of_.empty() ? 0 : lane_of_.back() + std::size_t{1}; }
  std::size_t lane_of(std::size_t column) const { return lane_of_[column]; }
  const Bundle& bundle(std::size_t lane) const {
    return panels_[lane / Panel::kMaxLanes].lanes[lane % Panel::kMaxLanes];
  }

  // A byte for each row.
  struct Codes {
    const std::uint8_t* first = nullptr;
    std::size_t stride = 1;
  };
  Codes codes(std::size_t lane) const;

  const SparseRows& sparse_rows() const { return sparse_rows_; }

  // A sparse column's entries in a range of rows.
  struct Entries {
    std::span<const std::uint32_t> rows;
    const std::uint16_t* bins;  // null if the column has only one
  };
  Entries sparse_column(std::size_t column, Range rows) const;

 private:
  void bin_dense(const Dataset& data, ThreadPool& pool);
  void make_panels(ThreadPool& pool);
  void fill_panel(Panel& panel, Range rows) const;
  template <class Slot>
  void bin_sparse(const Dataset& data, Buffer<Slot>& slots, ThreadPool& pool);

  const BinLayout& layout_;
  std::size_t rows_;
  std::size_t affordable_columns_;
  std::vector<Panel> panels_;
  std::vector<std::uint32_t> lane_of_;  // by dense column
  Buffer<std::uint8_t> dense_columns_;
  SparseRows sparse_rows_;
  std::vector<std::uint64_t> column_starts_;
  Buffer<std::uint32_t> column_rows_;
  Buffer<std::uint16_t> column_bins_;  // never touched for a column of one bin
};

}  // namespace treering
