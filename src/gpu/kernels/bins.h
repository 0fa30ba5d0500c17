#pragma once

// The training rows' bins in device memory.
//
// A dense column has a cell for each row, of one byte or two. Histograms read its cells from a
// panel, which holds 8, 16 or 32 columns row by row. Partitioning reads them from a column-major
// copy if memory allows one, and otherwise from the panel. A sparse column has an entry for each
// value that is present. Histograms read those entries by row, and partitioning reads them by
// column. A dense column with more bins than a panel takes has both: entries for histograms, and
// column-major cells for partitioning.

#include <cstddef>
#include <cstdint>

#include "base/arithmetic.h"
#include "binning/column.h"

namespace treering::gpu {

inline constexpr std::uint32_t kNone = UINT32_MAX;

// Where partitioning finds a column's bins.
struct ColumnPlace {
  std::size_t offset = 0;      // of the first row's cell among all cells, in bytes
  std::uint8_t row_bytes = 0;  // from one row's cell to the next
  bool two_bytes = false;
  bool has_cells = false;
  bool has_entries = true;
};

// A BinLayout in device memory.
struct Layout {
  const Column* columns = nullptr;
  const ColumnPlace* places = nullptr;
  std::uint8_t* cells = nullptr;  // of all dense columns
  const float* cuts = nullptr;
  const std::uint32_t* column_of_feature = nullptr;
  const std::int8_t* directions = nullptr;  // null if no column has a monotone constraint
  std::uint32_t column_count = 0;
  std::uint32_t slots = 0;

  constexpr std::int8_t direction(std::uint32_t column) const {
    return directions == nullptr ? std::int8_t{0} : directions[column];
  }
};

// One place in a panel. It has no bins if it is padding, or if its sums are not wanted.
struct PanelColumn {
  std::uint32_t column = kNone;
  std::uint32_t first_slot = 0;
  std::uint32_t bins = 0;
};

// The panels of the dense columns that have cells of one size. Each tree of a batch may have panels
// of its own, which hold only the columns that it sampled.
struct Panels {
  std::uint8_t* cells = nullptr;         // [tree][panel][row][place]
  const PanelColumn* columns = nullptr;  // [tree][panel][place]
  std::size_t cells_stride = 0;          // in bytes, from one tree to the next; 0 if they share
  std::uint32_t columns_stride = 0;      // likewise, in places
  std::uint32_t count = 0;               // for one tree
  std::uint32_t width = 0;               // the places in a panel
  std::uint32_t cell_bytes = 1;
  std::uint32_t rows = 0;
  std::uint32_t codes = 0;  // the most that any column has

  constexpr std::size_t panel_bytes() const { return std::size_t{rows} * width * cell_bytes; }
  constexpr std::uint8_t* cells_of(std::uint32_t tree, std::uint32_t panel) const {
    return cells + tree * cells_stride + panel * panel_bytes();
  }
  constexpr const PanelColumn* columns_of(std::uint32_t tree, std::uint32_t panel) const {
    return columns + std::size_t{tree} * columns_stride + std::size_t{panel} * width;
  }
};

template <class Cell, std::uint32_t kWidth>
struct alignas(smaller<std::size_t>(sizeof(Cell) * kWidth, 16)) PanelRow {
  static constexpr std::uint32_t kWords = sizeof(Cell) * kWidth / 4;

  std::uint32_t words[kWords];  // NOLINT(modernize-avoid-c-arrays): kernels keep it in registers
};

// Calls `visit.template operator()<Cell, kWidth>()` for the panels' shape.
template <class Visit>
auto with_shape(const Panels& panels, Visit visit) {
  if (panels.cell_bytes == 2) {
    if (panels.width == 16) return visit.template operator()<std::uint16_t, 16>();
    return visit.template operator()<std::uint16_t, 8>();
  }
  if (panels.width == 32) return visit.template operator()<std::uint8_t, 32>();
  if (panels.width == 16) return visit.template operator()<std::uint8_t, 16>();
  return visit.template operator()<std::uint8_t, 8>();
}

// The entries of the sparse columns. The slots with most entries are hot: histograms sum those in
// shared memory.
struct SparseBins {
  // By row. An entry is its slot's index among the hot ones, or else `hot_count` plus its slot.
  std::uint64_t* row_starts = nullptr;
  std::uint32_t* entries = nullptr;
  const std::uint32_t* hot_slots = nullptr;
  std::uint32_t hot_count = 0;

  // By slot, and therefore by column.
  const std::uint64_t* slot_starts = nullptr;
  std::uint32_t* rows = nullptr;
  std::uint16_t* bins = nullptr;

  std::uint64_t entry_count = 0;
};

}  // namespace treering::gpu
