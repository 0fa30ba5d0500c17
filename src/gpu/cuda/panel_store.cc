#include "gpu/cuda/panel_store.h"

#include <algorithm>

namespace treering::gpu {
namespace {

// What fetching a row's gradient and bins costs, in columns' worth of adding.
constexpr std::size_t kPanelOverhead = 4;

// The cheapest width whose sums fit shared memory, or the narrowest if none does.
Panels shape_for(const Panels& like, std::size_t columns, GpuSize gpu) {
  const auto with_width = [&](std::uint32_t width) {
    Panels panels = like;
    panels.width = width;
    panels.count = static_cast<std::uint32_t>(divide_up(columns, width));
    return panels;
  };
  const auto cost = [](const Panels& panels) {
    return panels.count * (panels.width + kPanelOverhead);
  };
  Panels best = with_width(8);
  for (std::uint32_t width = 16; width * like.cell_bytes <= 32; width *= 2) {
    const Panels wider = with_width(width);
    if (shared_bytes_for(wider) <= gpu.shared_bytes && cost(wider) <= cost(best)) best = wider;
  }
  return best;
}

// Its offset counts from the start of the panels.
ColumnPlace place_in_panels(const Panels& panels, std::size_t i) {
  return {.offset = i / panels.width * panels.panel_bytes() + i % panels.width * panels.cell_bytes,
          .row_bytes = static_cast<std::uint8_t>(panels.cell_bytes * panels.width),
          .two_bytes = panels.cell_bytes == 2,
          .has_cells = true,
          .has_entries = false};
}

RawRows slice_of(RawRows rows, std::uint32_t first, std::uint32_t count) {
  if (rows.sparse()) {
    rows.starts += first;
  } else {
    rows.values += std::size_t{first} * rows.width;
  }
  rows.count = count;
  return rows;
}

}  // namespace

Panels panels_for(const BinLayout& layout, std::span<const std::uint32_t> columns,
                  std::uint32_t cell_bytes, std::uint32_t rows, GpuSize gpu) {
  Panels panels{.cell_bytes = cell_bytes, .rows = rows};
  for (const std::uint32_t index : columns)
    panels.codes = std::max(panels.codes, layout.columns[index].codes());
  return shape_for(panels, columns.size(), gpu);
}

PanelStore::PanelStore(const BinLayout& layout, std::vector<std::uint32_t> columns,
                       std::uint32_t cell_bytes, std::uint32_t rows, GpuSize gpu,
                       DeviceMemory& memory)
    : layout_(layout),
      columns_(std::move(columns)),
      gpu_(gpu),
      memory_(memory),
      full_(panels_for(layout, columns_, cell_bytes, rows, gpu)) {
  for (const std::uint32_t index : columns_) full_columns_.push_back(place_for(index));
  full_columns_.resize(std::size_t{full_.count} * full_.width);
  memory.plan_copy(device_columns_, columns_);
  memory.plan_copy(full_.columns, full_columns_);
}

PanelColumn PanelStore::place_for(std::uint32_t index) const {
  return {index, layout_.columns[index].first_slot, layout_.columns[index].bins};
}

void PanelStore::plan_staging(std::size_t bytes) {
  // With an eighth of the rows at most, even a small store takes less of the GPU than it frees.
  const std::size_t row_bytes = full_bytes() / full_.rows;
  staged_ = full_;
  staged_.rows = static_cast<std::uint32_t>(
      std::clamp<std::size_t>(bytes / row_bytes, 1, divide_up(full_.rows, 8)));
  staged_places_.resize(layout_.columns.size());
  for (std::size_t i = 0; i < columns_.size(); ++i)
    staged_places_[columns_[i]] = place_in_panels(staged_, i);
  memory_.plan(staged_.cells, bytes_of(staged_));
  memory_.plan_copy(device_staged_places_, staged_places_);
}

std::size_t PanelStore::lay_out(std::size_t offset, std::size_t& spare_bytes, std::size_t trees,
                                float column_fraction, std::span<ColumnPlace> places) {
  const auto afford = [&](std::size_t bytes) {
    if (bytes > spare_bytes) return false;
    spare_bytes -= bytes;
    return true;
  };
  const std::size_t column_bytes = aligned_cells(std::size_t{full_.rows} * full_.cell_bytes);
  offset_ = offset;
  panel_room_ = aligned_cells(full_bytes());
  has_copy_ = afford(columns_.size() * column_bytes);
  if (has_copy_ && column_fraction < 1) {
    const Panels sampled = shape_for(
        full_, std::min(columns_.size(), columns_kept(column_fraction, layout_.columns.size())),
        gpu_);
    const std::size_t room = aligned_cells(trees * sampled.count * sampled.panel_bytes());
    if (room > panel_room_ && afford(room - panel_room_)) panel_room_ = room;
  }
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    ColumnPlace& place = places[columns_[i]] = place_in_panels(full_, i);
    if (has_copy_) {
      place.offset = panel_room_ + i * column_bytes;
      place.row_bytes = static_cast<std::uint8_t>(full_.cell_bytes);
    }
    place.offset += offset;
  }
  return offset + panel_room_ + (has_copy_ ? columns_.size() * column_bytes : 0);
}

void PanelStore::start_loading(const Stream& stream, std::uint8_t* cells) {
  full_.cells = cells + offset_;
  holds_full_ = !has_copy_;
  // The rows are binned straight into the panels, which leaves their padding unwritten.
  const Panels& written = side() == Side::kHost ? staged_ : full_;
  if (holds_full_) stream.clear(written.cells, bytes_of(written));
}

void PanelStore::bin(const Stream& stream, RowsToBin rows) const {
  rows.columns = device_columns_;
  rows.column_count = static_cast<std::uint32_t>(columns_.size());
  if (side() == Side::kHost) return bin_through_staging(stream, rows);
  bin_dense(stream.use(), rows);
}

void PanelStore::bin_through_staging(const Stream& stream, const RowsToBin& rows) const {
  const std::size_t row_bytes = std::size_t{full_.width} * full_.cell_bytes;
  RowsToBin some = rows;
  some.first_row = 0;
  some.layout.cells = staged_.cells;
  some.layout.places = device_staged_places_;
  for (std::uint32_t done = 0; done < rows.raw.count; done += some.raw.count) {
    some.raw = slice_of(rows.raw, done, std::min(staged_.rows, rows.raw.count - done));
    bin_dense(stream.use(), some);
    for (std::uint32_t panel = 0; panel < full_.count; ++panel) {
      stream.copy(full_.cells_of(0, panel) + (rows.first_row + done) * row_bytes,
                  staged_.cells_of(0, panel), some.raw.count * row_bytes);
    }
  }
}

void PanelStore::describe(std::span<const ColumnMask> masks, Message& message) {
  selected_ = full_;
  selected_columns_ = {};
  gathered_trees_ = 0;
  if (masks[0].empty() || columns_.empty()) return;

  std::size_t most = 0;
  for (const ColumnMask& mask : masks) {
    const auto sampled =
        std::ranges::count_if(columns_, [&](std::uint32_t index) { return mask[index] != 0; });
    most = std::max(most, static_cast<std::size_t>(sampled));
  }
  // Gathering costs about as much as one level's histograms of the same columns.
  const Panels fewer = shape_for(full_, most, gpu_);
  const std::size_t bytes = bytes_of(fewer);
  if (has_copy_ && masks.size() * bytes <= panel_room_ && 8 * bytes < 7 * full_bytes()) {
    selected_ = fewer;
    selected_.cells_stride = bytes;
    gathered_trees_ = static_cast<std::uint32_t>(masks.size());
  }
  selected_.columns_stride = selected_.count * selected_.width;
  std::vector<PanelColumn> places;
  for (std::size_t tree = 0; tree < masks.size(); ++tree) {
    for (const std::uint32_t index : columns_) {
      if (masks[tree][index] != 0) {
        places.push_back(place_for(index));
      } else if (gathered_trees_ == 0) {
        places.emplace_back();
      }
    }
    places.resize((tree + 1) * selected_.columns_stride);
  }
  selected_columns_ = message.add(places);
}

void PanelStore::select(const Stream& stream, const Layout& layout, std::byte* delivered) {
  if (selected_columns_.count > 0) selected_.columns = selected_columns_.in(delivered);
  if (selected_.count == 0) return;
  cudaStream_t handle = stream.use();
  if (selected_.width != std::exchange(prepared_width_, selected_.width))
    prepare_histograms(selected_);
  if (gathered_trees_ > 0) {
    gather_panels(handle, layout, selected_, gathered_trees_);
  } else if (!holds_full_) {
    gather_panels(handle, layout, full_, 1);
  }
  holds_full_ = gathered_trees_ == 0;
}

}  // namespace treering::gpu
