#include "cpu/binned_matrix.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/index_set.h"
#include "base/serial.h"
#include "binning/bin_finder.h"
#include "binning/entries.h"
#include "dataset/dataset.h"

namespace treering {
namespace {

constexpr std::size_t kRowsAtOnce = BinFinder::kMostValues;
constexpr std::size_t kRowsBetweenReleases = 1U << 19;
constexpr std::size_t kFewColumns = 8;
constexpr std::size_t kBytesPerBundledCode = 64;  // a short vector, with its block on the heap

std::size_t affordable_columns_of(std::size_t rows, std::size_t spare_bytes) {
  return rows == 0 ? SIZE_MAX : std::max(kFewColumns, spare_bytes / rows);
}

bool has_wide_slots(const BinLayout& layout) {
  return layout.slots_of({layout.dense_columns, layout.columns.size()}).size() > UINT16_MAX;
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

IndexSet features_of(const BinLayout& layout, Range columns) {
  std::vector<std::uint32_t> features(columns.size());
  for (std::size_t i = 0; i < features.size(); ++i)
    features[i] = layout.columns[columns.begin + i].feature;
  return IndexSet(std::move(features));
}

std::uint64_t BinnedMatrix::bytes_for(const BinLayout& layout, std::uint64_t rows,
                                      std::uint64_t entries) {
  std::uint64_t words = layout.dense_columns / Panel::kMaxLanes * Panel::kMaxWords +
                        Panel::stride_for(layout.dense_columns % Panel::kMaxLanes);
  if (layout.columns.size() > layout.dense_columns) ++words;
  // An entry has a slot in its row, and a row and a bin in its column.
  return rows * words * sizeof(std::uint64_t) + entries * (has_wide_slots(layout) ? 10 : 8);
}

std::uint64_t BinnedMatrix::bytes_of_copies(const BinLayout& layout, std::uint64_t rows) {
  return rows *
         std::min<std::uint64_t>(layout.dense_columns, affordable_columns_of(rows, kSpareBytes));
}

std::uint64_t BinnedMatrix::bytes_while_filling(const BinLayout& layout, std::uint64_t rows) {
  return std::min<std::uint64_t>(layout.dense_columns, Panel::kMaxLanes) *
         std::min<std::uint64_t>(rows, kRowsBetweenReleases);
}

std::uint64_t BinnedMatrix::working_bytes(const BinLayout& layout, std::size_t threads) {
  const std::size_t sparse = layout.columns.size() - layout.dense_columns;
  return layout.dense_columns * (sizeof(BinFinder) + kByteCodes * sizeof(float)) +
         sparse * (2 * threads + 2) * sizeof(std::uint64_t);
}

BinnedMatrix::BinnedMatrix(const Dataset& data, const BinLayout& layout, ThreadPool& pool,
                           std::size_t spare_bytes)
    : layout_(layout),
      rows_(data.rows()),
      affordable_columns_(affordable_columns_of(rows_, spare_bytes)) {
  bin(data, pool);
}

BinnedMatrix::BinnedMatrix(const Dataset& data, Range rows, const BinLayout& layout,
                           ThreadPool& pool)
    : layout_(layout), first_row_(rows.begin), rows_(rows.size()) {
  bin(data, pool);
}

template <class Visit>
void BinnedMatrix::for_each_array(Visit visit) {
  for (Panel& panel : panels_) visit(panel.words);
  visit(sparse_rows_.starts);
  std::visit(visit, sparse_rows_.slots);
  visit(column_starts_);
  visit(column_rows_);
  visit(column_bins_);
}

void BinnedMatrix::bin(const Dataset& data, ThreadPool& pool) {
  if (layout_.dense_columns > 0) {
    bin_dense(data, pool);
    make_panels(pool);
  }
  if (has_wide_slots(layout_)) {
    bin_sparse(data, sparse_rows_.slots.emplace<Buffer<std::uint32_t>>(), pool);
  } else if (layout_.columns.size() > layout_.dense_columns) {
    bin_sparse(data, sparse_rows_.slots.emplace<Buffer<std::uint16_t>>(), pool);
  }
  bytes_ = dense_columns_.size() + lanes() * sizeof(Bundle);
  for (std::size_t lane = 0; lane < lanes(); ++lane)
    bytes_ += bundle(lane).other_slots.size() * kBytesPerBundledCode;
  for_each_array([this](const auto& array) { bytes_ += std::span(array).size_bytes(); });
}

// All that a saved page has besides its arrays.
struct BinnedMatrix::Shape {
  std::uint64_t rows = 0;
  std::vector<Bundle> lanes;

  auto fields() { return std::tie(rows, lanes); }
};

std::vector<PageFile::Extent> BinnedMatrix::save(PageFile& file) {
  Shape shape{rows_};
  for (std::size_t lane = 0; lane < lanes(); ++lane) shape.lanes.push_back(bundle(lane));
  std::vector extents = {file.append(encode(shape))};
  for_each_array(
      [&](const auto& array) { extents.push_back(file.append(std::as_bytes(std::span(array)))); });
  return extents;
}

void BinnedMatrix::load(const PageFile& file, std::span<const PageFile::Extent> extents,
                        ThreadPool& pool) {
  Bytes encoded(extents[0].bytes);
  file.read(extents[0], encoded);
  auto shape = decode<Shape>(encoded);
  rows_ = shape.rows;
  set_lanes(std::move(shape.lanes));
  if (has_wide_slots(layout_) && sparse_rows_.slots.index() == 0)
    sparse_rows_.slots.emplace<Buffer<std::uint32_t>>();
  std::vector<std::span<std::byte>> arrays;
  for_each_array([&](auto& array) {
    resize_anew(array, extents[arrays.size() + 1].bytes / sizeof(array[0]));
    arrays.push_back(std::as_writable_bytes(std::span(array)));
  });
  file.read(extents.subspan(1), arrays, pool);
}

void BinnedMatrix::bin_dense(const Dataset& data, ThreadPool& pool) {
  dense_columns_.resize(rows_ * layout_.dense_columns);
  const IndexSet dense = features_of(layout_, {0, layout_.dense_columns});
  std::vector<BinFinder> finders;
  finders.reserve(dense.size());
  for (std::size_t i = 0; i < dense.size(); ++i) finders.emplace_back(layout_, layout_.columns[i]);
  pool.run_ranges(rows_, kRowsAtOnce, [&](Range tile, std::size_t /*thread*/) {
    tile = {first_row_ + tile.begin, first_row_ + tile.end};
    data.for_each_run(tile, [&](const Rows& run, std::size_t first, std::uint64_t /*global*/) {
      std::uint8_t* const out = dense_columns_.data() + (first - first_row_);
      if (run.sparse()) return bin_sparse_run(run, layout_, dense, out, rows_);
      bin_dense_run(run, layout_, finders, out, rows_);
    });
  });
}

// It keeps the memory of the panels' words.
void BinnedMatrix::set_lanes(std::vector<Bundle> bundles) {
  panels_.resize(divide_up(bundles.size(), Panel::kMaxLanes));
  for (Panel& panel : panels_) panel.lanes.clear();
  lane_of_.clear();
  for (std::uint32_t lane = 0; lane < bundles.size(); ++lane) {
    lane_of_.resize(bundles[lane].columns.end, lane);
    panels_[lane / Panel::kMaxLanes].lanes.push_back(std::move(bundles[lane]));
  }
  for (Panel& panel : panels_) panel.stride = Panel::stride_for(panel.lanes.size());
}

void BinnedMatrix::make_panels(ThreadPool& pool) {
  set_lanes(make_bundles(layout_, dense_columns_, has_dense_columns(), pool));
  for (Panel& panel : panels_) {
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

HostBins BinnedMatrix::view(std::shared_ptr<const void> storage) const {
  HostBins bins{.rows = rows_, .storage = std::move(storage)};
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
    const auto [begin, end] = part_of(rows_, parts, part);
    for_each_batch_of_entries(data, {first_row_ + begin, first_row_ + end}, sparse,
                              {0, sparse.size()}, visit);
  };

  // `next` first counts the entries of each part and column, and then becomes their write
  // positions.
  std::vector<std::vector<std::uint64_t>> next(parts, std::vector<std::uint64_t>(sparse.size()));
  Buffer<std::uint64_t>& starts = sparse_rows_.starts;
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
  column_starts_.reserve(sparse.size() + 1);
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
        const std::size_t row = entries[i].row - first_row_;
        starts[row + 1] = by_row;
        column_rows_[by_column[i]] = static_cast<std::uint32_t>(row);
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
