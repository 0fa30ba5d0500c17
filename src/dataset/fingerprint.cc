#include "dataset/fingerprint.h"

#include <algorithm>
#include <atomic>

#include "base/cell_hash.h"
#include "base/device_values.h"
#include "base/hash.h"
#include "base/serial.h"
#include "dataset/device_rows.h"

namespace treering {
namespace {

constexpr std::size_t kRowsPerTask = 4096;
constexpr std::uint32_t kLabel = UINT32_MAX;
constexpr std::uint32_t kWeight = UINT32_MAX - 1;
constexpr std::uint32_t kQueryStart = UINT32_MAX - 2;
constexpr std::uint32_t kOtherLabels = 1U << 28;  // above all features
constexpr std::uint32_t kMargins = 1U << 29;

// A label, weight or base margin for each row, which is hashed as one more column.
struct ExtraColumn {
  std::uint32_t column;
  const SharedValues& values;  // if empty, all are 1
  std::size_t start;

  // Whether the GPU that holds the piece hashes this column.
  bool goes_with(const Piece& piece) const {
    const DeviceRows* const rows = piece.on_device();
    const DeviceValues* const own = values.on_device();
    return rows != nullptr && (own != nullptr ? own->device() == rows->device() : values.empty());
  }
};

// Absent labels and margins are not hashed. Absent weights are hashed as 1.
std::vector<ExtraColumn> extra_columns(const Dataset& data) {
  std::vector<ExtraColumn> columns = {{kWeight, data.weights, 0}};
  for (std::uint32_t k = 0; k < data.labels.size() / data.rows(); ++k) {
    columns.push_back({k == 0 ? kLabel : kOtherLabels + k, data.labels, k * data.rows()});
  }
  for (std::uint32_t k = 0; k < data.base_margins.size() / data.rows(); ++k) {
    columns.push_back({kMargins + k, data.base_margins, k * data.rows()});
  }
  return columns;
}

std::uint64_t hash_on_device(const Piece& piece, std::size_t first,
                             std::span<const ExtraColumn> extras) {
  const DeviceRows& rows = *piece.on_device();
  std::uint64_t sum = rows.hash_values(piece.first_row);
  for (const ExtraColumn& extra : extras) {
    if (!extra.goes_with(piece)) continue;
    const DeviceValues* const values = extra.values.on_device();
    sum += rows.hash_column(piece.first_row, extra.column,
                            values == nullptr ? nullptr : values->values() + extra.start + first);
  }
  return sum;
}

std::uint64_t hash_features(const Piece& piece, Range rows, Tile& tile) {
  std::uint64_t sum = 0;
  while (rows.size() > 0) {
    const Rows run = piece.read(rows, kAllFeatures, tile).rows;
    for (std::size_t i = 0; i < run.count; ++i) {
      const std::uint64_t row = hash_row(piece.first_row + rows.begin + i);
      run.for_each(i, 0, kWeight, [&](std::uint64_t column, float value) {
        sum += hash_cell(row, column, value);
      });
    }
    rows.begin += run.count;
  }
  return sum;
}

// `global` is the place of the first of `rows` among all workers' rows.
std::uint64_t hash_extra(const ExtraColumn& extra, Range rows, std::uint64_t global) {
  const float* const values =
      extra.values.empty() ? nullptr : extra.values.data() + extra.start + rows.begin;
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    sum += hash_cell(hash_row(global + i), extra.column, values == nullptr ? 1 : values[i]);
  }
  return sum;
}

std::uint64_t hash_query_starts(std::span<const std::uint32_t> starts, Range rows,
                                std::uint64_t global) {
  std::uint64_t sum = 0;
  for (auto at = std::ranges::lower_bound(starts, rows.begin); at != starts.end() && *at < rows.end;
       ++at) {
    if (at != starts.begin() && at[-1] == *at) continue;
    sum += hash_cell(hash_row(global + *at - rows.begin), kQueryStart, 0);
  }
  return sum;
}

}  // namespace

std::uint64_t fingerprint(const Dataset& data, ThreadPool& pool) {
  if (data.rows() == 0) return 0;
  const std::vector<ExtraColumn> extras = extra_columns(data);
  std::atomic<std::uint64_t> total = 0;
  data.for_each_piece({0, data.rows()}, [&](const Piece& piece, Range, std::size_t first) {
    if (piece.on_device() != nullptr) total += hash_on_device(piece, first, extras);
  });
  pool.run_ranges(data.rows(), kRowsPerTask, [&](Range range, std::size_t /*thread*/) {
    Tile tile;
    std::uint64_t sum = 0;
    data.for_each_piece(range, [&](const Piece& piece, Range rows, std::size_t first) {
      const Range local{first, first + rows.size()};
      const std::uint64_t global = piece.first_row + rows.begin;
      if (piece.on_device() == nullptr) sum += hash_features(piece, rows, tile);
      for (const ExtraColumn& extra : extras) {
        if (!extra.goes_with(piece)) sum += hash_extra(extra, local, global);
      }
      sum += hash_query_starts(data.query_starts, local, global);
    });
    total += sum;
  });
  return total;
}

std::uint64_t fingerprint(const Schema& schema) {
  serial::Writer writer;
  writer.put(schema.features);
  writer.put(schema.names);
  writer.put(schema.info);
  writer.put(schema.classes);
  return checksum(writer.take());
}

}  // namespace treering
