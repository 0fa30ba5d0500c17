#include "gpu/cuda/binned_shard.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>

#include "gpu/kernels/running_totals.h"

namespace treering::gpu {
namespace {

// A split of a column with cells keeps a bit for each of its categories.
constexpr std::uint32_t kMostCodesInCells = 1U << 13;
constexpr std::size_t kNarrowestPanel = 8;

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
      sides_(places_.size(), Side::kDevice),
      column_of_feature_(setup.data.schema.features, kNone),
      layout_{.column_count = static_cast<std::uint32_t>(places_.size()),
              .slots = setup.layout.slots} {
  std::array<std::vector<std::uint32_t>, 2> dense;
  for (std::uint32_t i = 0; i < layout_.column_count; ++i) {
    const Column& column = bin_layout_.columns[i];
    column_of_feature_[column.feature] = i;
    const Panels narrowest{.width = kNarrowestPanel, .cell_bytes = 2, .codes = column.codes()};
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
  std::size_t host_bytes = 0;
  stores_.reserve(2 * dense.size());
  for (std::uint32_t i = 0; i < dense.size(); ++i) add_stores(dense.at(i), i + 1);
  for (PanelStore& store : stores_) {
    std::size_t& end = store.side() == Side::kHost ? host_bytes : bytes;
    end =
        store.lay_out(end, sizes_.spare_bytes, sizes.trees, setup.params.colsample_bytree, places_);
    for (const std::uint32_t column : store.columns()) sides_[column] = store.side();
  }
  memory.plan(device_cells_, lay_out_long_columns(bytes, raw_is_sparse));
  memory.plan(host_cells_, host_bytes, Side::kHost);
  for (std::size_t i = 0; i < places_.size(); ++i) {
    const Column& column = bin_layout_.columns[i];
    if (column.categorical && places_[i].has_cells)
      set_words_ = std::max(set_words_, column.bins / 32 + 1);
  }
  memory.plan_copy(device_long_columns_, long_columns_);
  memory.plan_copy(layout_.columns, bin_layout_.columns);
  memory.plan(device_places_, places_.size());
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

// The GPU keeps as many of the columns as it has room for, and the host gets the others.
void BinnedShard::add_stores(std::span<const std::uint32_t> columns, std::uint32_t cell_bytes) {
  const auto bytes_of_first = [&](std::size_t count) {
    return aligned_cells(bytes_of(
        panels_for(bin_layout_, columns.first(count), cell_bytes, sizes_.rows, sizes_.gpu)));
  };
  const auto add = [&](std::span<const std::uint32_t> some) -> PanelStore& {
    return stores_.emplace_back(bin_layout_, std::vector(some.begin(), some.end()), cell_bytes,
                                sizes_.rows, sizes_.gpu, memory_);
  };
  std::size_t& room = sizes_.residency.panel_bytes;
  std::size_t kept = columns.size();
  if (bytes_of_first(kept) > room) {
    kept = std::min(kept, room / sizes_.rows / cell_bytes) / kNarrowestPanel * kNarrowestPanel;
    while (bytes_of_first(kept) > room) kept -= kNarrowestPanel;
  }
  room -= bytes_of_first(kept);
  add(columns.first(kept));
  if (kept < columns.size()) add(columns.subspan(kept)).plan_staging(sizes_.staging_bytes);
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

std::size_t BinnedShard::panel_bytes() const {
  std::size_t bytes = 0;
  for (const PanelStore& store : stores_) bytes += aligned_cells(store.full_bytes());
  return bytes;
}

std::uint64_t BinnedShard::most_entries(const RawShard& raw) const {
  const std::uint64_t cells = std::uint64_t{sizes_.rows} * sparse_columns_.size();
  return raw.sparse() ? std::min<std::uint64_t>(cells, raw.bytes() / sizeof(Entry)) : cells;
}

std::uint64_t BinnedShard::count_entries(const Dataset& set, Range rows, ThreadPool& pool) const {
  constexpr std::size_t kRowsPerTask = 4096;
  if (!has_sparse_columns()) return 0;
  std::vector<std::uint8_t> has_entries(column_of_feature_.size());
  for (const std::uint32_t index : sparse_columns_)
    has_entries[bin_layout_.columns[index].feature] = 1;
  std::atomic<std::uint64_t> total = 0;
  const auto count_run = [&](const Rows& run, std::size_t /*first*/, std::uint64_t /*global*/) {
    std::uint64_t count = 0;
    for (std::size_t i = 0; i < run.count; ++i) {
      run.for_each(i, 0, has_entries.size(),
                   [&](std::size_t feature, float /*value*/) { count += has_entries[feature]; });
    }
    total += count;
  };
  pool.run_ranges(rows.size(), kRowsPerTask, [&](Range some, std::size_t /*thread*/) {
    set.for_each_run({rows.begin + some.begin, rows.begin + some.end}, count_run);
  });
  return total;
}

std::size_t BinnedShard::bytes_for_entries(std::uint64_t entries, Side side) const {
  // Each slot has a start, an entry's value, and perhaps a place among the hot ones.
  constexpr std::size_t kSlotBytes = sizeof(std::uint64_t) + 2 * sizeof(std::uint32_t);
  if (!has_sparse_columns()) return 0;
  return (side == Side::kDevice ? (layout_.slots + std::size_t{1}) * kSlotBytes : 0) +
         (side == sizes_.residency.entries_by_row ? entries * kEntryBytesByRow : 0) +
         (side == sizes_.residency.entries_by_column ? entries * kEntryBytesByColumn : 0);
}

// Kernels find all cells from one pointer. Host and GPU share one space of addresses, so a column
// on the host gets its distance from that pointer as its offset, modulo 2^64. Only `make_route`
// reads such an offset, and it turns the sum into a number at once.
void BinnedShard::upload_places(Uploader& uploader) {
  layout_.cells = device_cells_ != nullptr ? device_cells_ : host_cells_;
  layout_.places = device_places_;
  const std::uintptr_t to_host = reinterpret_cast<std::uintptr_t>(host_cells_) -
                                 reinterpret_cast<std::uintptr_t>(layout_.cells);
  std::vector<ColumnPlace> places = places_;
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (sides_[i] == Side::kHost) places[i].offset += to_host;
  }
  uploader.copy(device_places_, places.data(), places.size() * sizeof(ColumnPlace));
}

RowsToBin BinnedShard::rows_to_bin(const RawRows& raw, std::uint32_t first_row) const {
  return {raw, first_row, layout_, device_sparse_columns_,
          static_cast<std::uint32_t>(sparse_columns_.size())};
}

void BinnedShard::load(RawShard& raw, Uploader& uploader) {
  upload_places(uploader);
  for (PanelStore& store : stores_) store.start_loading(stream_, cells_on(store.side()));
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
  for (PanelStore& store : stores_) store.finish_loading();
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
  const Residency& residency = sizes_.residency;
  memory_.plan(sparse_.entries, sparse_.entry_count, residency.entries_by_row);
  memory_.plan(sparse_.rows, sparse_.entry_count, residency.entries_by_column);
  memory_.plan(sparse_.bins, sparse_.entry_count, residency.entries_by_column);
  memory_.allocate(uploader);
  // If the caller's values have changed, some entries stay unwritten, and must still be in range.
  const auto clear = [&]<class T>(T* values, Side side) {
    if (side == Side::kDevice) return stream_.clear(values, sparse_.entry_count * sizeof(T));
    std::fill_n(values, sparse_.entry_count, T{0});
  };
  clear(sparse_.entries, residency.entries_by_row);
  clear(sparse_.rows, residency.entries_by_column);
  clear(sparse_.bins, residency.entries_by_column);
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
    std::array<std::vector<std::uint8_t>, 2> cells;  // by side
    std::vector<std::uint64_t> starts;
    std::vector<std::uint32_t> entries;
  };
  if (sizes_.rows == 0) return {};
  const auto copy = std::make_shared<Copy>();
  HostBins bins{.rows = sizes_.rows, .storage = copy};
  std::array bytes{Range{SIZE_MAX, 0}, Range{SIZE_MAX, 0}};
  for (std::uint32_t column = 0; column < places_.size(); ++column) {
    const ColumnPlace& place = places_[column];
    if (place.has_entries) continue;
    const std::size_t last = place.offset + std::size_t{sizes_.rows - 1} * place.row_bytes;
    Range& own = bytes.at(static_cast<std::size_t>(sides_[column]));
    own = {std::min(own.begin, place.offset), std::max(own.end, last + (place.two_bytes ? 2 : 1))};
  }
  stream_.synchronise();
  for (std::size_t side = 0; side < bytes.size(); ++side) {
    if (const Range own = bytes.at(side); own.end > 0)
      copy->cells.at(side) =
          stream_.fetch(cells_on(static_cast<Side>(side)) + own.begin, own.size());
  }
  for (std::uint32_t column = 0; column < places_.size(); ++column) {
    const ColumnPlace& place = places_[column];
    if (place.has_entries) continue;
    const auto side = static_cast<std::size_t>(sides_[column]);
    bins.cells.push_back({column, &copy->cells.at(side)[place.offset - bytes.at(side).begin],
                          place.row_bytes, place.two_bytes});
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
