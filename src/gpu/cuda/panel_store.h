#pragma once

#include <span>
#include <vector>

#include "binning/bin_layout.h"
#include "gpu/cuda/mailbox.h"
#include "gpu/kernels/binning.h"
#include "gpu/kernels/histograms.h"
#include "learn/tree/sampling.h"

namespace treering::gpu {

// Panels and columns start on a cache line.
inline std::size_t aligned_cells(std::size_t bytes) { return divide_up(bytes, 128) * 128; }

// The panels that hold all of these columns, with no memory yet.
Panels panels_for(const BinLayout& layout, std::span<const std::uint32_t> columns,
                  std::uint32_t cell_bytes, std::uint32_t rows, GpuSize gpu);

inline std::size_t bytes_of(const Panels& panels) { return panels.count * panels.panel_bytes(); }

// The cells of some of one GPU's dense columns, which have cells of one size. They are a stretch of
// the shard's cells on one side: first the panels, and then the column-major copy if there is one.
class PanelStore {
 public:
  // Plans its memory, so it must not move until that is allocated.
  PanelStore(const BinLayout& layout, std::vector<std::uint32_t> columns, std::uint32_t cell_bytes,
             std::uint32_t rows, GpuSize gpu, DeviceMemory& memory);

  // For a store in host memory. Its rows are binned into about so many bytes on the GPU and copied
  // from there, since single cells would cross the bus slowly.
  void plan_staging(std::size_t bytes);

  std::span<const std::uint32_t> columns() const { return columns_; }
  Side side() const { return staged_.rows > 0 ? Side::kHost : Side::kDevice; }

  // The bytes of the panels that hold all columns.
  std::size_t full_bytes() const { return bytes_of(full_); }

  // Takes a stretch from `offset` on, sets its columns' places, and returns where it ends.
  // `spare_bytes` are for a copy and then for gathered panels; it takes what it uses from them.
  std::size_t lay_out(std::size_t offset, std::size_t& spare_bytes, std::size_t trees,
                      float column_fraction, std::span<ColumnPlace> places);

  // `cells` are the shard's cells on this store's side.
  void start_loading(const Stream& stream, std::uint8_t* cells);
  void bin(const Stream& stream, RowsToBin rows) const;
  void finish_loading() { memory_.resize(staged_.cells, 0); }

  // These two choose the panels for a batch of trees, which each have a mask or all have none.
  // `select` follows once the message is sent, which must then last as long as the trees grow.
  void describe(std::span<const ColumnMask> masks, Message& message);
  void select(const Stream& stream, const Layout& layout, std::byte* delivered);

  const Panels& selected() const { return selected_; }

 private:
  PanelColumn place_for(std::uint32_t index) const;
  void bin_through_staging(const Stream& stream, const RowsToBin& rows) const;

  const BinLayout& layout_;
  std::vector<std::uint32_t> columns_;  // indices in the layout
  GpuSize gpu_;
  DeviceMemory& memory_;
  Panels full_;
  std::vector<PanelColumn> full_columns_;
  std::size_t offset_ = 0;
  std::size_t panel_room_ = 0;
  bool has_copy_ = false;

  const std::uint32_t* device_columns_ = nullptr;
  bool holds_full_ = false;

  Panels staged_;  // has no rows if the store is on the GPU
  std::vector<ColumnPlace> staged_places_;
  const ColumnPlace* device_staged_places_ = nullptr;

  Panels selected_;
  Part<PanelColumn> selected_columns_;
  std::uint32_t gathered_trees_ = 0;
  std::uint32_t prepared_width_ = 0;
};

}  // namespace treering::gpu
