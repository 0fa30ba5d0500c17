#include "dataset/views.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "dataset/device_rows.h"
#include "dataset/tiles.h"

namespace treering {
namespace {

bool side_by_side(const std::vector<StridedColumn>& columns) {
  return std::ranges::adjacent_find(columns, [](const StridedColumn& a, const StridedColumn& b) {
           const auto is_b = [&](auto first) { return b.first == decltype(b.first)(first + 1); };
           return !std::visit(is_b, a.first) || b.stride != a.stride;
         }) == columns.end();
}

template <class T>
float narrowed(const T& value) {
  return static_cast<float>(value);
}

// As in NumPy, any byte but 0 is true.
float narrowed(const bool& value) {
  return *reinterpret_cast<const std::uint8_t*>(&value) != 0 ? 1 : 0;
}

class StridedReader final : public RowReader {
 public:
  StridedReader(std::vector<StridedColumn> columns, std::shared_ptr<const void> storage)
      : columns_(std::move(columns)),
        by_row_(side_by_side(columns_)),
        storage_(std::move(storage)) {}

  bool sparse() const override { return false; }

  Window read(Range rows, Range features, Tile& tile) const override {
    const std::size_t width = features.size();
    rows = dense_tile(rows, width);
    tile.values.resize(rows.size() * width);
    for (std::size_t done = 0; done < width;) {
      const Range rest{features.begin + done, features.end};
      done += std::visit(
          [&]<class T>(const T*) { return read_some<T>(rows, rest, &tile.values[done], width); },
          columns_[rest.begin].first);
    }
    return {{rows.size(), tile.values.data(), width}, features.begin};
  }

 private:
  template <class T>
  const T* cell(std::size_t row, std::size_t feature) const {
    const StridedColumn& column = columns_[feature];
    return std::get<const T*>(column.first) + static_cast<std::ptrdiff_t>(row) * column.stride;
  }

  // Reads the first of `features`, which has the type T, and perhaps more. Returns how many.
  template <class T>
  std::size_t read_some(Range rows, Range features, float* out, std::size_t width) const {
    constexpr std::size_t kTogether = 4;
    if (by_row_) {
      for (std::size_t i = 0; i < rows.size(); ++i) {
        const T* const from = cell<T>(rows.begin + i, features.begin);
        std::transform(from, from + width, out + i * width,
                       [](const T& value) { return narrowed(value); });
      }
      return width;
    }
    const auto has_type = [](const StridedColumn& of) {
      return std::holds_alternative<const T*>(of.first);
    };
    if (features.size() >= kTogether &&
        std::ranges::all_of(std::span(columns_).subspan(features.begin, kTogether), has_type))
      return gather<T, kTogether>(rows, features.begin, out, width);
    return gather<T, 1>(rows, features.begin, out, width);
  }

  template <class T, std::size_t N>
  std::size_t gather(Range rows, std::size_t feature, float* out, std::size_t width) const {
    std::array<const T*, N> firsts;
    std::array<std::ptrdiff_t, N> strides;
    for (std::size_t i = 0; i < N; ++i) {
      firsts[i] = cell<T>(rows.begin, feature + i);
      strides[i] = columns_[feature + i].stride;
    }
    for (std::ptrdiff_t row = 0; std::cmp_less(row, rows.size()); ++row) {
      float* const to = out + static_cast<std::size_t>(row) * width;
      for (std::size_t i = 0; i < N; ++i) to[i] = narrowed(firsts[i][row * strides[i]]);
    }
    return N;
  }

  std::vector<StridedColumn> columns_;
  bool by_row_;
  std::shared_ptr<const void> storage_;
};

class RecodedReader final : public RowReader {
 public:
  RecodedReader(Piece source, std::shared_ptr<const Recoding> recoding)
      : source_(std::move(source)), recoding_(std::move(recoding)) {
    const std::vector<std::uint32_t>& sources = recoding_->sources;
    if (!source_.sparse() || sources.empty()) return;
    places_.resize(std::ranges::max(sources) + std::size_t{1}, kUnwanted);
    for (std::uint32_t i = 0; i < sources.size(); ++i) places_[sources[i]] = i;
  }

  bool sparse() const override { return source_.sparse(); }

  Window read(Range rows, Range features, Tile& tile) const override {
    return sparse() ? read_sparse(rows, features, tile) : read_dense(rows, features, tile);
  }

 private:
  static constexpr std::uint32_t kUnwanted = UINT32_MAX;

  Range sources_of(Range features) const {
    if (recoding_->sources.empty() || features.size() == 0) return features;
    const auto [first, last] =
        std::ranges::minmax(std::span(recoding_->sources).subspan(features.begin, features.size()));
    return {first, last + std::size_t{1}};
  }

  auto first_map_from(std::size_t feature) const {
    return std::ranges::lower_bound(recoding_->maps, feature, {}, &CodeMap::feature);
  }

  Window read_dense(Range rows, Range features, Tile& tile) const {
    const std::size_t width = features.size();
    const Window from =
        source_.read(dense_tile(rows, width), sources_of(features), source_tile(tile));
    tile.values.resize(from.rows.count * width);
    float* const out = tile.values.data();
    for (std::size_t row = 0; row < from.rows.count; ++row) {
      if (recoding_->sources.empty()) {
        std::copy_n(from.cell(row, features.begin), width, out + row * width);
        continue;
      }
      for (std::size_t i = 0; i < width; ++i) {
        out[row * width + i] = *from.cell(row, recoding_->sources[features.begin + i]);
      }
    }
    if (const float missing = recoding_->missing; !std::isnan(missing)) {
      for (float& value : tile.values) value = value == missing ? kMissing : value;
    }
    for (const std::size_t feature : recoding_->unmarked) {
      if (feature < features.begin || feature >= features.end) continue;
      const std::size_t source = sources_of({feature, feature + 1}).begin;
      for (std::size_t row = 0; row < from.rows.count; ++row)
        out[row * width + feature - features.begin] = *from.cell(row, source);
    }
    for (const CodeMap& map :
         std::span(first_map_from(features.begin), first_map_from(features.end))) {
      const std::size_t source = sources_of({map.feature, map.feature + std::size_t{1}}).begin;
      for (std::size_t row = 0; row < from.rows.count; ++row) {
        out[row * width + map.feature - features.begin] = map(*from.cell(row, source));
      }
    }
    return {{from.rows.count, out, width}, features.begin};
  }

  Window read_sparse(Range rows, Range features, Tile& tile) const {
    const Range sources = sources_of(features);
    const Window from = source_.read(rows, sources, source_tile(tile));
    const std::size_t count = sparse_tile({0, from.rows.count}, from.rows.offsets).size();
    SparseWriter writer(tile);
    for (std::size_t row = 0; row < count; ++row) {
      from.for_each(row, sources, [&](std::size_t source, float value) {
        const std::size_t feature = places_.empty() ? source : places_[source];
        if (feature == kUnwanted) return;
        const auto map = first_map_from(feature);
        if (map != recoding_->maps.end() && map->feature == feature) {
          writer.add(feature, (*map)(value));
        } else if (value != recoding_->missing) {
          writer.add(feature, value);
        }
      });
      writer.end_row();
    }
    return writer.window();
  }

  Piece source_;
  std::shared_ptr<const Recoding> recoding_;
  std::vector<std::uint32_t> places_;  // for sparse rows: the inverse of the sources
};

class ChosenReader final : public RowReader {
 public:
  ChosenReader(Dataset source, std::size_t features, std::vector<std::uint32_t> rows)
      : source_(std::move(source)),
        rows_(std::move(rows)),
        sparse_(std::ranges::any_of(source_.pieces(), &Piece::sparse)),
        widest_gap_(sparse_ ? kSparseGap : std::max(kDenseGap, kValuesInGap / (features + 1))) {}

  bool sparse() const override { return sparse_; }

  Window read(Range rows, Range features, Tile& tile) const override {
    return sparse_ ? read_sparse(rows, features, tile) : read_dense(rows, features, tile);
  }

 private:
  // From a file, it is cheaper to read over such gaps than to make another call.
  static constexpr std::size_t kSparseGap = 32;
  static constexpr std::size_t kDenseGap = 4;
  static constexpr std::size_t kValuesInGap = 1024;

  // Calls `visit(window, row)` for the first of `rows`, and for those that follow it closely in the
  // source, which are cheaper to read together. Returns how many there were.
  template <class Visit>
  std::size_t visit_neighbours(Range rows, Range features, Tile& tile, Visit visit) const {
    constexpr std::size_t kMostRows = 256;
    rows.end = std::min(rows.end, rows.begin + kMostRows);
    std::size_t end = rows.begin + 1;
    while (end < rows.end && std::size_t{rows_[end]} - rows_[end - 1] <= widest_gap_) ++end;
    std::size_t next = rows.begin;
    source_.for_each_window(
        {rows_[next], rows_[end - 1] + std::size_t{1}}, features, source_tile(tile),
        [&](const Window& window, std::size_t first, std::uint64_t /*global*/) {
          for (; next < end && rows_[next] < first + window.rows.count; ++next) {
            visit(window, rows_[next] - first);
          }
        });
    return end - rows.begin;
  }

  Window read_dense(Range rows, Range features, Tile& tile) const {
    const std::size_t width = features.size();
    rows = dense_tile(rows, width);
    tile.values.resize(rows.size() * width);
    float* out = tile.values.data();
    for (Range rest = rows; rest.size() > 0;) {
      rest.begin +=
          visit_neighbours(rest, features, tile, [&](const Window& from, std::size_t row) {
            out = std::copy_n(from.cell(row, features.begin), width, out);
          });
    }
    return {{rows.size(), tile.values.data(), width}, features.begin};
  }

  Window read_sparse(Range rows, Range features, Tile& tile) const {
    SparseWriter writer(tile);
    while (rows.size() > 0 && !writer.full()) {
      rows.begin +=
          visit_neighbours(rows, features, tile, [&](const Window& from, std::size_t row) {
            from.for_each(row, features,
                          [&](std::size_t feature, float value) { writer.add(feature, value); });
            writer.end_row();
          });
    }
    return writer.window();
  }

  Dataset source_;
  std::vector<std::uint32_t> rows_;
  bool sparse_;
  std::size_t widest_gap_;  // in rows
};

}  // namespace

Piece strided_piece(std::size_t rows, std::vector<StridedColumn> columns,
                    std::shared_ptr<const void> storage) {
  const std::size_t width = columns.size();
  if (width == 0) return {.rows = {.count = rows}};
  const auto* const floats = std::get_if<const float*>(&columns[0].first);
  if (floats != nullptr && side_by_side(columns) &&
      (rows == 1 || columns[0].stride == std::ssize(columns))) {
    return {.rows = {rows, *floats, width}, .storage = std::move(storage)};
  }
  return lazy_piece(rows, width,
                    std::make_shared<StridedReader>(std::move(columns), std::move(storage)));
}

CodeMap CodeMap::identity(std::uint32_t feature, std::size_t count) {
  CodeMap map{feature, std::vector<float>(count)};
  std::iota(map.codes.begin(), map.codes.end(), 0.0F);
  return map;
}

Piece recoded_piece(Piece source, const std::shared_ptr<const Recoding>& recoding) {
  if (std::isnan(recoding->missing) && recoding->sources.empty() && recoding->maps.empty()) {
    return source;
  }
  if (const DeviceRows* const on_device = source.on_device()) return on_device->recode(*recoding);
  const std::size_t rows = source.rows.count;
  return lazy_piece(rows, recoding->features,
                    std::make_shared<RecodedReader>(std::move(source), recoding));
}

std::optional<int> gpu_holding(const Dataset& data) {
  std::optional<int> device;
  for (const Piece& piece : data.pieces()) {
    const DeviceRows* const rows = piece.on_device();
    if (rows == nullptr || rows->device() != device.value_or(rows->device())) return std::nullopt;
    device = rows->device();
  }
  return device;
}

Piece chosen_piece(Dataset source, std::size_t features, std::vector<std::uint32_t> rows) {
  if (gpu_holding(source)) return source.pieces()[0].on_device()->choose(source, rows);
  const std::size_t count = rows.size();
  return lazy_piece(count, features,
                    std::make_shared<ChosenReader>(std::move(source), features, std::move(rows)));
}

}  // namespace treering
