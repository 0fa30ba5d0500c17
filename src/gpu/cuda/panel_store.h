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

// The cells of one GPU's dense columns that have cells of one size. They are a stretch of the
// shard's cells: first the panels, and then the column-major copy if there is one.
class PanelStore {
 public:
  // Plans its memory, so it must not move until that is allocated.
  PanelStore(const BinLayout& layout, std::vector<std::uint32_t> columns, std::uint32_t cell_bytes,
             std::uint32_t rows, GpuSize gpu, DeviceMemory& memory);

  // The bytes of the panels that hold all columns.
  std::size_t full_bytes() const { return full_.count * full_.panel_bytes(); }

  // Takes a stretch from `offset` on, sets its columns' places, and returns where it ends.
  // `spare_bytes` are for a copy and then for gathered panels; it takes what it uses from them.
  std::size_t lay_out(std::size_t offset, std::size_t& spare_bytes, std::size_t trees,
                      float column_fraction, std::span<ColumnPlace> places);

  void start_loading(const Stream& stream, std::uint8_t* cells);
  void bin(const Stream& stream, RowsToBin rows) const;

  // These two choose the panels for a batch of trees, which each have a mask or all have none.
  // `select` follows once the message is sent, which must then last as long as the trees grow.
  void describe(std::span<const ColumnMask> masks, Message& message);
  void select(const Stream& stream, const Layout& layout, std::byte* delivered);

  const Panels& selected() const { return selected_; }

 private:
  Panels shape_for(std::size_t columns) const;
  PanelColumn place_for(std::uint32_t index) const;

  const BinLayout& layout_;
  std::vector<std::uint32_t> columns_;  // indices in the layout
  GpuSize gpu_;
  Panels full_;
  std::vector<PanelColumn> full_columns_;
  std::size_t offset_ = 0;
  std::size_t panel_room_ = 0;
  bool has_copy_ = false;

  const std::uint32_t* device_columns_ = nullptr;
  bool holds_full_ = false;

  Panels selected_;
  Part<PanelColumn> selected_columns_;
  std::uint32_t gathered_trees_ = 0;
  std::uint32_t prepared_width_ = 0;
};

}  // namespace treering::gpu
