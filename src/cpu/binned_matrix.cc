#include "cpu/binned_matrix.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "base/index_set.h"
#include "binning/bin_finder.h"
#include "binning/entries.h"
#include "dataset/dataset.h"

namespace treering {
namespace {

constexpr std::size_t kRowsAtOnce = BinFinder::kMostValues;
constexpr std::size_t kRowsBetweenReleases = 1U << 19;
constexpr std::size_t kFewColumns = 8;

IndexSet features_of(const BinLayout& layout, Range columns) {
  std::vector<std::uint32_t> features(columns.size());
  for (std::size_t i = 0; i < features.size(); ++i)
    features[i] = layout.columns[columns.begin + i].feature;
  return IndexSet(std::move(features));
}

// Both functions write a column's bins starting at `out + column * stride`.

void bin_dense_run(const Rows& run, const BinLayout& layout, std::span<const BinFinder> finders,
                   std::uint8_t* out, std::size_t stride) {
  std::array<float, kRowsAtOnce> values;
  for (std::size_t index = 0; index < finders.size(); ++index) {
    const float* const first = run.values + layout.columns[index].feature;
    for (std::size_t row = 0; row < run.count; ++row) values[row] = first[row * run.width];
    finders[index].find(std::span(values).first(run.count), out + index * stride);
  }
}

void bin_sparse_run(const Rows& run, const BinLayout& layout, const IndexSet& dense,
                    std::uint8_t* out, std::size_t stride) {
  for (std::size_t index = 0; index < dense.size(); ++index)
    std::fill_n(out + index * stride, run.count,
                static_cast<std::uint8_t>(layout.columns[index].codes() - 1));
  const std::size_t end = dense[dense.size() - 1] + std::size_t{1};
  for (std::size_t row = 0; row < run.count; ++row) {
    run.for_each(row, dense[0], end, [&](std::size_t feature, float value) {
      const std::size_t index = dense.place_of(feature);
      if (index == IndexSet::kAbsent) return;
      out[index * stride + row] =
          static_cast<std::uint8_t>(find_bin(layout, layout.columns[index], value));
    });
  }
}

}  // namespace

BinnedMatrix::BinnedMatrix(const Dataset& data, const BinLayout& layout, ThreadPool& pool,
                           std::size_t spare_bytes)
    : layout_(layout),
      rows_(data.rows()),
      affordable_columns_(rows_ == 0 ? SIZE_MAX : std::max(kFewColumns, spare_bytes / rows_)) {
  if (layout.dense_columns > 0) {
    bin_dense(data, pool);
    make_panels(pool);
  }
  const std::size_t slots = layout.slots_of({layout.dense_columns, layout.columns.size()}).size();
  if (slots > UINT16_MAX) {
    bin_sparse(data, sparse_rows_.slots.emplace<Buffer<std::uint32_t>>(), pool);
  } else if (slots > 0) {
    bin_sparse(data, sparse_rows_.slots.emplace<Buffer<std::uint16_t>>(), pool);
  }
}

void BinnedMatrix::bin_dense(const Dataset& data, ThreadPool& pool) {
  dense_columns_.resize(rows_ * layout_.dense_columns);
  const IndexSet dense = features_of(layout_, {0, layout_.dense_columns});
  std::vector<BinFinder> finders;
  finders.reserve(dense.size());
  for (std::size_t i = 0; i < dense.size(); ++i) finders.emplace_back(layout_, layout_.columns[i]);
  pool.run_ranges(rows_, kRowsAtOnce, [&](Range tile, std::size_t /*thread*/) {
    data.for_each_run(tile, [&](const Rows& run, std::size_t first, std::uint64_t /*global*/) {
      std::uint8_t* const out = dense_columns_.data() + first;
      if (run.sparse()) return bin_sparse_run(run, layout_, dense, out, rows_);
      bin_dense_run(run, layout_, finders, out, rows_);
    });
  });
}

void BinnedMatrix::make_panels(ThreadPool& pool) {
  for (Bundle& bundle : make_bundles(layout_, dense_columns_, pool)) {
    if (panels_.empty() || panels_.back().lanes.size() == Panel::kMaxLanes) panels_.emplace_back();
    lane_of_.resize(bundle.columns.end, static_cast<std::uint32_t>(lanes()));
    panels_.back().lanes.push_back(std::move(bundle));
  }
  for (Panel& panel : panels_) {
    panel.stride = std::bit_ceil(divide_up(panel.lanes.size(), Panel::kWordLanes));
    panel.words.resize(rows_ * panel.stride);
    // If the column-major copy is not kept, its pages are released as the panel fills.
    for (std::size_t done = 0; done < rows_;) {
      const std::size_t more = std::min(kRowsBetweenReleases, rows_ - done);
      pool.run_ranges(more, 2 * kRowsAtOnce, [&](Range tile, std::size_t /*thread*/) {
        fill_panel(panel, {done + tile.begin, done + tile.end});
      });
      done += more;
      for (auto [column, end] = panel.columns(); !has_dense_columns() && column < end; ++column)
        release_pages(&dense_columns_[column * rows_], done);
    }
    for (Bundle& lane : panel.lanes) lane.codes = Buffer<std::uint8_t>();
  }
  if (!has_dense_columns()) dense_columns_ = Buffer<std::uint8_t>();
}

void BinnedMatrix::fill_panel(Panel& panel, Range rows) const {
  const auto words =
      std::span(panel.words).subspan(rows.begin * panel.stride, rows.size() * panel.stride);
  std::ranges::fill(words, 0);
  const std::size_t row_bytes = panel.stride * sizeof(std::uint64_t);
  for (std::size_t i = 0; i < panel.lanes.size(); ++i) {
    const Bundle& lane = panel.lanes[i];
    const std::uint8_t* const from =
        (lane.is_plain() ? dense_column(lane.columns.begin) : lane.codes.data()) + rows.begin;
    std::uint8_t* const to = reinterpret_cast<std::uint8_t*>(words.data()) + Panel::byte_of(i);
    for (std::size_t row = 0, end = rows.size(); row < end; ++row) to[row * row_bytes] = from[row];
  }
}

BinnedMatrix::Codes BinnedMatrix::codes(std::size_t lane) const {
  const Panel& panel = panels_[lane / Panel::kMaxLanes];
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(panel.words.data());
  return {bytes + Panel::byte_of(lane % Panel::kMaxLanes), panel.stride * sizeof(std::uint64_t)};
}

HostBins BinnedMatrix::view() const {
  HostBins bins{.rows = rows_};
  for (std::uint32_t column = 0; column < layout_.dense_columns && rows_ > 0; ++column) {
    const auto [first, stride] = codes(lane_of(column));
    HostBins::Cells& cells = bins.cells.emplace_back(HostBins::Cells{column, first, stride});
    const Bundle& lane = bundle(lane_of(column));
    for (std::size_t code = 0; code < lane.other_slots.size(); ++code)
      cells.bins.push_back(lane.bin_of(code, column, layout_));
  }
  if (sparse_rows_.starts.empty()) return bins;
  bins.starts = sparse_rows_.starts.data();
  std::visit([&](const auto& slots) { bins.entries = slots.data(); }, sparse_rows_.slots);
  const Range slots = layout_.slots_of({layout_.dense_columns, layout_.columns.size()});
  bins.slots.resize(slots.size());
  std::iota(bins.slots.begin(), bins.slots.end(), static_cast<std::uint32_t>(slots.begin));
  return bins;
}

template <class Slot>
void BinnedMatrix::bin_sparse(const Dataset& data, Buffer<Slot>& slots, ThreadPool& pool) {
  const std::size_t parts = pool.size();
  const IndexSet sparse = features_of(layout_, {layout_.dense_columns, layout_.columns.size()});
  const Column* const columns = &layout_.columns[layout_.dense_columns];
  const auto for_each_batch = [&](std::size_t part, auto visit) {
    for_each_batch_of_entries(data, part_of(rows_, parts, part), sparse, {0, sparse.size()}, visit);
  };

  // `next` first counts the entries of each part and column, and then becomes their write
  // positions.
  std::vector<std::vector<std::uint64_t>> next(parts, std::vector<std::uint64_t>(sparse.size()));
  std::vector<std::uint64_t>& starts = sparse_rows_.starts;
  starts.assign(rows_ + 1, 0);
  std::vector<std::uint64_t> by_part(parts + 1);
  pool.run(parts, [&](std::size_t part, std::size_t /*thread*/) {
    for_each_batch(part, [&](std::span<const Entry> entries) {
      count_by_place(entries, next[part].data());
      by_part[part + 1] += entries.size();
    });
  });
  std::partial_sum(by_part.begin(), by_part.end(), by_part.begin());
  std::uint64_t total = 0;
  std::vector<std::vector<std::uint64_t>> ends = next;
  for (std::size_t index = 0; index < sparse.size(); ++index) {
    column_starts_.push_back(total);
    for (std::size_t part = 0; part < parts; ++part)
      ends[part][index] = total += std::exchange(next[part][index], total);
  }
  column_starts_.push_back(total);

  slots.resize(total + SparseRows::kPadding);
  std::fill_n(&slots[total], SparseRows::kPadding, Slot{0});
  column_rows_.resize(total);
  column_bins_.resize(total);
  pool.run(parts, [&](std::size_t part, std::size_t /*thread*/) {
    std::uint64_t by_row = by_part[part];
    for_each_batch(part, [&](std::span<const Entry> entries) {
      std::array<std::uint64_t, kEntriesAtOnce> by_column;
      assign_positions(entries, next[part].data(), by_column.data());
      for (std::size_t i = 0; i < entries.size(); ++i) {
        if (by_column[i] >= ends[part][entries[i].place]) refuse_changed_values();
        const Column& column = columns[entries[i].place];
        const std::uint32_t bin = find_bin(layout_, column, entries[i].value);
        slots[by_row++] = static_cast<Slot>(column.first_slot - columns[0].first_slot + bin);
        starts[entries[i].row + std::size_t{1}] = by_row;
        column_rows_[by_column[i]] = entries[i].row;
        if (column.bins > 1) column_bins_[by_column[i]] = static_cast<std::uint16_t>(bin);
      }
    });
    if (by_row != by_part[part + 1]) refuse_changed_values();
  });
  // A row with no entries ends where the one before it does.
  for (std::size_t row = 0; row < rows_; ++row)
    starts[row + 1] = std::max(starts[row + 1], starts[row]);
}

BinnedMatrix::Entries BinnedMatrix::sparse_column(std::size_t column, Range rows) const {
  const std::size_t index = column - layout_.dense_columns;
  const std::uint32_t* const all = column_rows_.data();
  const std::uint32_t* const last = all + column_starts_[index + 1];
  const std::uint32_t* const begin =
      std::lower_bound(all + column_starts_[index], last, rows.begin);
  return {{begin, std::lower_bound(begin, last, rows.end)},
          layout_.columns[column].bins > 1 ? column_bins_.data() + (begin - all) : nullptr};
}

}  // namespace treering
