#pragma once

// The CPU's copy of one worker's training rows, or of a page of them, as bins. Building histograms
// reads all columns of a row, and partitioning reads one column of many rows, so the bins are
// stored both row-major and column-major. Dense columns take a byte for each row; sparse ones list
// only present values.

#include <bit>
#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "base/buffer.h"
#include "base/index_set.h"
#include "base/threads.h"
#include "binning/bin_values.h"
#include "cpu/bundles.h"
#include "cpu/page_file.h"
#include "dataset/dataset.h"

namespace treering {

// Up to 28 lanes, stored row by row. A lane is one byte in each row: a dense column or a bundle. A
// row is up to four 8-byte words of seven lanes each. The histograms of one word's lanes fit in L1,
// and a row never crosses a cache line.
struct Panel {
  static constexpr std::size_t kWordLanes = 7;
  static constexpr std::size_t kMaxWords = 4;
  static constexpr std::size_t kMaxLanes = kWordLanes * kMaxWords;

  std::vector<Bundle> lanes;  // their `codes` are freed once they are in `words`
  std::size_t stride = 0;     // the words in a row
  Buffer<std::uint64_t> words;

  // Returns the byte offset of a lane within a row.
  static std::size_t byte_of(std::size_t lane) {
    return lane / kWordLanes * sizeof(std::uint64_t) + lane % kWordLanes;
  }

  Range columns() const { return {lanes.front().columns.begin, lanes.back().columns.end}; }

  static std::size_t stride_for(std::size_t lanes) {
    return lanes == 0 ? 0 : std::bit_ceil(divide_up(lanes, kWordLanes));
  }
};

// The present values of the sparse columns, in CSR form.
struct SparseRows {
  // This many zeros follow the last row, so that kernels can read entries in whole groups.
  static constexpr std::size_t kPadding = 8;

  Buffer<std::uint64_t> starts;
  // Each entry's histogram slot, relative to the first sparse column's.
  std::variant<Buffer<std::uint16_t>, Buffer<std::uint32_t>> slots;
};

// The column-major copy of the dense columns is kept only if they are few or fit in `spare_bytes`.
// Otherwise LaneCopies copies the lanes that partitioning uses most.
class BinnedMatrix {
 public:
  static constexpr std::size_t kSpareBytes = 32U << 20;

  BinnedMatrix(const Dataset& data, const BinLayout& layout, ThreadPool& pool,
               std::size_t spare_bytes = kSpareBytes);

  // A page, whose rows are numbered from 0. It has no column-major copy of its dense columns.
  BinnedMatrix(const Dataset& data, Range rows, const BinLayout& layout, ThreadPool& pool);

  // A matrix with no rows, to `load` pages into. Each reuses the memory of the one before.
  explicit BinnedMatrix(const BinLayout& layout) : layout_(layout) {}
  std::vector<PageFile::Extent> save(PageFile& file);
  void load(const PageFile& file, std::span<const PageFile::Extent> extents, ThreadPool& pool);

  // Upper bounds, in bytes. `bytes_for` is a page's size, given the entries of its sparse columns.
  // A whole matrix also has column-major copies, and briefly holds some of its bins twice. Binning
  // takes `working_bytes` for any number of rows.
  static std::uint64_t bytes_for(const BinLayout& layout, std::uint64_t rows,
                                 std::uint64_t entries);
  static std::uint64_t bytes_of_copies(const BinLayout& layout, std::uint64_t rows);
  static std::uint64_t bytes_while_filling(const BinLayout& layout, std::uint64_t rows);
  static std::uint64_t working_bytes(const BinLayout& layout, std::size_t threads);

  std::size_t rows() const { return rows_; }
  std::uint64_t bytes() const { return bytes_; }

  std::span<const Panel> panels() const { return panels_; }

  std::size_t affordable_columns() const { return affordable_columns_; }
  bool has_dense_columns() const { return layout_.dense_columns <= affordable_columns_; }
  const std::uint8_t* dense_column(std::size_t column) const {
    return dense_columns_.data() + column * rows_;
  }

  // Lanes are numbered consecutively across all panels.
  std::size_t lanes() const { return lane_of_.empty() ? 0 : lane_of_.back() + std::size_t{1}; }
  std::size_t lane_of(std::size_t column) const { return lane_of_[column]; }
  const Bundle& bundle(std::size_t lane) const {
    return panels_[lane / Panel::kMaxLanes].lanes[lane % Panel::kMaxLanes];
  }

  // A strided view of one lane's byte in every row.
  struct Codes {
    const std::uint8_t* first = nullptr;
    std::size_t stride = 1;
  };
  Codes codes(std::size_t lane) const;

  const SparseRows& sparse_rows() const { return sparse_rows_; }

  // A sparse column's entries in a range of rows.
  struct Entries {
    std::span<const std::uint32_t> rows;
    const std::uint16_t* bins;  // null if the column has only one bin
  };
  Entries sparse_column(std::size_t column, Range rows) const;

  // The result refers to this matrix, which `storage` must keep alive.
  HostBins view(std::shared_ptr<const void> storage) const;

 private:
  struct Shape;

  template <class Visit>
  void for_each_array(Visit visit);
  void bin(const Dataset& data, ThreadPool& pool);
  void bin_dense(const Dataset& data, ThreadPool& pool);
  void set_lanes(std::vector<Bundle> bundles);
  void make_panels(ThreadPool& pool);
  void fill_panel(Panel& panel, Range rows) const;
  template <class Slot>
  void bin_sparse(const Dataset& data, Buffer<Slot>& slots, ThreadPool& pool);

  const BinLayout& layout_;
  std::size_t first_row_ = 0;  // among the rows that it was made from
  std::size_t rows_ = 0;
  std::size_t affordable_columns_ = 0;
  std::uint64_t bytes_ = 0;
  std::vector<Panel> panels_;
  std::vector<std::uint32_t> lane_of_;  // by dense column
  Buffer<std::uint8_t> dense_columns_;
  SparseRows sparse_rows_;
  Buffer<std::uint64_t> column_starts_;
  Buffer<std::uint32_t> column_rows_;
  Buffer<std::uint16_t> column_bins_;  // never touched for a column with one bin
};

IndexSet features_of(const BinLayout& layout, Range columns);

}  // namespace treering
