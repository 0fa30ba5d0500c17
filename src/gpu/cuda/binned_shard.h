#pragma once

#include <algorithm>
#include <vector>

#include "binning/bin_values.h"
#include "gpu/cuda/panel_store.h"
#include "gpu/cuda/raw_shard.h"
#include "gpu/cuda/residency.h"
#include "gpu/kernels/partition.h"
#include "learn/device_factory.h"

namespace treering::gpu {

// The bins of one GPU's share of the training rows. See kernels/bins.h. Those that the GPU has no
// room for lie in pinned host memory, in the same form.
class BinnedShard {
 public:
  static constexpr std::size_t kEntryBytesByRow = sizeof(*SparseBins::entries);
  static constexpr std::size_t kEntryBytesByColumn =
      sizeof(*SparseBins::rows) + sizeof(*SparseBins::bins);

  struct Sizes {
    std::uint32_t rows = 0;
    std::size_t trees = 1;        // that grow together
    std::size_t spare_bytes = 0;  // for copies of the bins that only make training faster
    GpuSize gpu;
    std::size_t staging_bytes = 0;  // for panels on their way to the host
    Residency residency;
  };

  // Plans its memory. `load` follows when that is allocated, and takes more for sparse columns.
  BinnedShard(const DeviceSetup& setup, const Sizes& sizes, bool raw_is_sparse,
              DeviceMemory& memory);
  void load(RawShard& raw, Uploader& uploader);

  // The panels' bytes, on both sides.
  std::size_t panel_bytes() const;

  // An upper bound for the sparse columns' entries, and their number, which takes a pass on the
  // host.
  std::uint64_t most_entries(const RawShard& raw) const;
  std::uint64_t count_entries(const Dataset& set, Range rows, ThreadPool& pool) const;
  // The most that `load` takes on one side, if there are so many entries.
  std::size_t bytes_for_entries(std::uint64_t entries, Side side) const;

  // Copies the bins to ordinary host memory.
  HostBins download() const;

  const Layout& layout() const { return layout_; }
  bool needs_detours() const { return !std::ranges::all_of(places_, &ColumnPlace::has_cells); }

  bool has_two_bytes() const { return std::ranges::any_of(places_, &ColumnPlace::two_bytes); }

  // The 32-bit words that a set of any dense column's categories needs, with the missing value.
  std::uint32_t set_words() const { return set_words_; }

  // Its scratch memory is the caller's to fill in.
  Partitioning partitioning() const { return {layout_, sparse_, sizes_.gpu.multiprocessors}; }

  // As those of PanelStore.
  void describe(std::span<const ColumnMask> masks, Message& message);
  void select(std::byte* delivered);

  // Queues the sums of a batch whose jobs are planned.
  void sum(const NodeRows& rows, const HistogramBatch& batch) const;

 private:
  bool has_sparse_columns() const { return !sparse_columns_.empty(); }
  void add_stores(std::span<const std::uint32_t> columns, std::uint32_t cell_bytes);
  std::uint8_t* cells_on(Side side) const {
    return side == Side::kHost ? host_cells_ : device_cells_;
  }
  void upload_places(Uploader& uploader);
  std::size_t lay_out_long_columns(std::size_t offset, bool raw_is_sparse);
  RowsToBin rows_to_bin(const RawRows& raw, std::uint32_t first_row) const;
  void load_sparse(RawShard& raw, Uploader& uploader);

  const BinLayout& bin_layout_;
  Sizes sizes_;
  Stream stream_;
  DeviceMemory& memory_;

  std::vector<PanelStore> stores_;             // of one byte and of two, on either side
  std::vector<std::uint32_t> sparse_columns_;  // all that have entries
  std::vector<std::uint32_t> long_columns_;    // those of them that have cells too
  std::vector<ColumnPlace> places_;            // whose offsets count from the cells on their side
  std::vector<Side> sides_;                    // of each column's cells
  std::vector<std::uint32_t> column_of_feature_;

  std::uint32_t set_words_ = 0;

  std::uint8_t* device_cells_ = nullptr;
  std::uint8_t* host_cells_ = nullptr;
  ColumnPlace* device_places_ = nullptr;
  Layout layout_;
  SparseBins sparse_;

  // Until the rows are binned.
  const std::uint32_t* device_sparse_columns_ = nullptr;
  const std::uint32_t* device_long_columns_ = nullptr;
  std::uint32_t* slot_counts_ = nullptr;
  std::byte* scan_scratch_ = nullptr;
};

}  // namespace treering::gpu
