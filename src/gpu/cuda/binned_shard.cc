#include "gpu/cuda/binned_shard.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "gpu/kernels/running_totals.h"

namespace treering::gpu {
namespace {

// A split of a column with cells keeps a bit for each of its categories.
constexpr std::uint32_t kMostCodesInCells = 1U << 13;

// The layout calls a column sparse also if it merely has too many bins for a byte.
bool suits_two_bytes(const Column& column, bool raw_is_sparse) {
  return column.codes() > kByteCodes && column.codes() <= kMostCodesInCells &&
         !(raw_is_sparse && column.has_missing);
}

// The slots with most entries, in ascending order.
std::vector<std::uint32_t> hottest_slots(std::span<const std::uint32_t> counts, std::size_t most) {
  std::vector<std::uint32_t> slots;
  for (std::uint32_t slot = 0; slot < counts.size(); ++slot) {
    if (counts[slot] > 0) slots.push_back(slot);
  }
  if (slots.size() <= most) return slots;
  std::ranges::nth_element(slots, slots.begin() + static_cast<std::ptrdiff_t>(most), std::greater{},
                           [&](std::uint32_t slot) { return counts[slot]; });
  slots.resize(most);
  std::ranges::sort(slots);
  return slots;
}

}  // namespace

BinnedShard::BinnedShard(const DeviceSetup& setup, const Sizes& sizes, bool raw_is_sparse,
                         DeviceMemory& memory)
    : bin_layout_(setup.layout),
      sizes_(sizes),
      stream_(memory.stream()),
      memory_(memory),
      places_(setup.layout.columns.size()),
      column_of_feature_(setup.data.schema.features, kNone),
      layout_{.column_count = static_cast<std::uint32_t>(places_.size()),
              .slots = setup.layout.slots} {
  std::array<std::vector<std::uint32_t>, 2> dense;
  for (std::uint32_t i = 0; i < layout_.column_count; ++i) {
    const Column& column = bin_layout_.columns[i];
    column_of_feature_[column.feature] = i;
    const Panels narrowest{.width = 8, .cell_bytes = 2, .codes = column.codes()};
    if (i < bin_layout_.dense_columns) {
      dense[0].push_back(i);
    } else if (suits_two_bytes(column, raw_is_sparse) &&
               shared_bytes_for(narrowest) <= sizes.gpu.shared_bytes) {
      dense[1].push_back(i);
    } else {
      sparse_columns_.push_back(i);
    }
  }

  std::size_t bytes = 0;
  stores_.reserve(dense.size());
  for (std::uint32_t i = 0; i < dense.size(); ++i) {
    PanelStore& store =
        stores_.emplace_back(bin_layout_, dense.at(i), i + 1, sizes.rows, sizes.gpu, memory);
    bytes = store.lay_out(bytes, sizes_.spare_bytes, sizes.trees, setup.params.colsample_bytree,
                          places_);
  }
  memory.plan(layout_.cells, lay_out_long_columns(bytes, raw_is_sparse));
  for (std::size_t i = 0; i < places_.size(); ++i) {
    const Column& column = bin_layout_.columns[i];
    if (column.categorical && places_[i].has_cells)
      set_words_ = std::max(set_words_, column.bins / 32 + 1);
  }
  memory.plan_copy(device_long_columns_, long_columns_);
  memory.plan_copy(layout_.columns, bin_layout_.columns);
  memory.plan_copy(layout_.places, places_);
  memory.plan_copy(layout_.cuts, bin_layout_.cuts);
  memory.plan_copy(layout_.column_of_feature, column_of_feature_);
  memory.plan_copy(layout_.directions, setup.directions);
  if (!has_sparse_columns()) return;
  stream_.use();
  prepare_sparse_histograms();
  memory.plan_copy(device_sparse_columns_, sparse_columns_);
  memory.plan(sparse_.row_starts, sizes.rows + std::size_t{1});
  memory.plan(slot_counts_, layout_.slots);
  memory.plan(scan_scratch_, scratch_to_total(sizes.rows + 1));
}

// Returns where their cells end.
std::size_t BinnedShard::lay_out_long_columns(std::size_t offset, bool raw_is_sparse) {
  const std::size_t bytes = aligned_cells(sizes_.rows * sizeof(std::uint16_t));
  for (const std::uint32_t index : sparse_columns_) {
    if (!suits_two_bytes(bin_layout_.columns[index], raw_is_sparse) || bytes > sizes_.spare_bytes)
      continue;
    sizes_.spare_bytes -= bytes;
    places_[index] = {.offset = offset, .row_bytes = 2, .two_bytes = true, .has_cells = true};
    long_columns_.push_back(index);
    offset += bytes;
  }
  return offset;
}

RowsToBin BinnedShard::rows_to_bin(const RawRows& raw, std::uint32_t first_row) const {
  return {raw, first_row, layout_, device_sparse_columns_,
          static_cast<std::uint32_t>(sparse_columns_.size())};
}

void BinnedShard::load(RawShard& raw, Uploader& uploader) {
  for (PanelStore& store : stores_) store.start_loading(stream_, layout_.cells);
  if (has_sparse_columns()) {
    stream_.clear(slot_counts_, layout_.slots * sizeof(*slot_counts_));
    stream_.clear(sparse_.row_starts + sizes_.rows, sizeof(*sparse_.row_starts));
  }
  raw.for_each_chunk([&](const RawRows& chunk, std::uint32_t first_row) {
    const RowsToBin rows = rows_to_bin(chunk, first_row);
    for (const PanelStore& store : stores_) store.bin(stream_, rows);
    bin_dense(stream_.use(), {chunk, first_row, layout_, device_long_columns_,
                              static_cast<std::uint32_t>(long_columns_.size())});
    if (has_sparse_columns()) count_sparse(stream_.use(), rows, sparse_.row_starts, slot_counts_);
  });
  if (has_sparse_columns()) load_sparse(raw, uploader);
  column_of_feature_ = {};
}

void BinnedShard::load_sparse(RawShard& raw, Uploader& uploader) {
  cudaStream_t stream = stream_.use();
  total_in_place(stream, sparse_.row_starts, sizes_.rows + 1, scan_scratch_,
                 scratch_to_total(sizes_.rows + 1));
  const std::vector<std::uint32_t> counts = stream_.fetch(slot_counts_, layout_.slots);

  std::vector<std::uint64_t> slot_starts(counts.size() + 1);
  std::inclusive_scan(counts.begin(), counts.end(), slot_starts.begin() + 1, std::plus{},
                      std::uint64_t{0});
  const std::vector<std::uint32_t> hot =
      hottest_slots(counts, sizes_.gpu.shared_bytes / sizeof(GradientSum));
  sparse_.hot_count = static_cast<std::uint32_t>(hot.size());
  sparse_.entry_count = slot_starts.back();
  std::vector<std::uint32_t> entry_of_slot(counts.size());
  std::iota(entry_of_slot.begin(), entry_of_slot.end(), sparse_.hot_count);
  for (std::uint32_t i = 0; i < hot.size(); ++i) entry_of_slot[hot[i]] = i;

  std::uint32_t* device_entry_of_slot = nullptr;
  memory_.plan_copy(device_entry_of_slot, entry_of_slot);
  memory_.plan_copy(sparse_.hot_slots, hot);
  memory_.plan_copy(sparse_.slot_starts, slot_starts);
  memory_.plan(sparse_.entries, sparse_.entry_count);
  memory_.plan(sparse_.rows, sparse_.entry_count);
  memory_.plan(sparse_.bins, sparse_.entry_count);
  memory_.allocate(uploader);
  // If the caller's values have changed, some entries stay unwritten, and must still be in range.
  stream_.clear(sparse_.entries, sparse_.entry_count * sizeof(*sparse_.entries));
  stream_.clear(sparse_.rows, sparse_.entry_count * sizeof(*sparse_.rows));
  stream_.clear(sparse_.bins, sparse_.entry_count * sizeof(*sparse_.bins));
  raw.for_each_chunk([&](const RawRows& chunk, std::uint32_t first_row) {
    bin_sparse(stream_.use(), rows_to_bin(chunk, first_row), sparse_, device_entry_of_slot,
               slot_counts_);
  });
  memory_.resize(device_entry_of_slot, 0);
  memory_.resize(slot_counts_, 0);
  memory_.resize(scan_scratch_, 0);
}

HostBins BinnedShard::download() const {
  struct Copy {
    std::vector<std::uint8_t> cells;
    std::vector<std::uint64_t> starts;
    std::vector<std::uint32_t> entries;
  };
  if (sizes_.rows == 0) return {};
  const auto copy = std::make_shared<Copy>();
  HostBins bins{.rows = sizes_.rows, .storage = copy};
  Range bytes{SIZE_MAX, 0};
  for (const ColumnPlace& place : places_) {
    if (place.has_entries) continue;
    const std::size_t last = place.offset + std::size_t{sizes_.rows - 1} * place.row_bytes;
    bytes = {std::min(bytes.begin, place.offset),
             std::max(bytes.end, last + (place.two_bytes ? 2 : 1))};
  }
  if (bytes.end > 0) copy->cells = stream_.fetch(layout_.cells + bytes.begin, bytes.size());
  for (std::uint32_t column = 0; column < places_.size(); ++column) {
    const ColumnPlace& place = places_[column];
    if (place.has_entries) continue;
    bins.cells.push_back(
        {column, &copy->cells[place.offset - bytes.begin], place.row_bytes, place.two_bytes});
  }
  if (!has_sparse_columns()) return bins;
  copy->starts = stream_.fetch(sparse_.row_starts, sizes_.rows + std::size_t{1});
  copy->entries = stream_.fetch(sparse_.entries, sparse_.entry_count);
  bins.starts = copy->starts.data();
  bins.entries = copy->entries.data();
  bins.slots = stream_.fetch(sparse_.hot_slots, sparse_.hot_count);
  for (std::uint32_t slot = 0; slot < layout_.slots; ++slot) bins.slots.push_back(slot);
  return bins;
}

void BinnedShard::describe(std::span<const ColumnMask> masks, Message& message) {
  for (PanelStore& store : stores_) store.describe(masks, message);
}

void BinnedShard::select(std::byte* delivered) {
  for (PanelStore& store : stores_) store.select(stream_, layout_, delivered);
}

void BinnedShard::sum(const NodeRows& rows, const HistogramBatch& batch) const {
  cudaStream_t stream = stream_.use();
  for (const PanelStore& store : stores_)
    sum_panels(stream, sizes_.gpu, store.selected(), rows, batch);
  sum_sparse(stream, sizes_.gpu, sparse_, rows, batch);
}

}  // namespace treering::gpu
